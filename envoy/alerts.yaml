# Prometheus alert rules for cu-router. The labels come from `stats_tags` in standalone.yaml.
groups:
  - name: cu-router
    rules:
      - alert: CuRouterAccessControlFailing
        expr: max by (instance, cluster, cause) (cu_router_access_control_failing) == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Checks to cluster {{ $labels.cluster }} are failing: {{ $labels.cause }}"
          description: Callers with no cached allow get 503. Look at the access-control service and its Envoy cluster.

      - alert: CuRouterChecksFlaky
        expr: |
          sum by (instance) (rate(cu_router_checks_failed[5m]))
            / sum by (instance) (rate(cu_router_checks_sent[5m])) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of checks fail"
          description: The `cause` label of cu_router_checks_failed says how.

      - alert: CuRouterChecksSlow
        expr: histogram_quantile(0.99, sum by (instance, le) (rate(cu_router_checks_duration_ms_bucket[5m]))) > 1000
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: One check in a hundred takes over a second
          description: A check fails at its policy's `timeout`, 2 s by default.

      - alert: CuRouterOverloaded
        expr: sum by (instance) (rate(cu_router_requests{outcome="overloaded"}[5m])) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Requests get 503 because too many are waiting for a verdict
          description: The service is slow, or a client is sending many distinct credentials.

      - alert: CuRouterTargetsRefused
        expr: |
          sum by (instance, rule, outcome) (
            rate(cu_router_requests{outcome=~"no-target|bad-target|target-not-allowed|tls-unavailable"}[5m])
          ) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Allowed requests of rule {{ $labels.rule }} get 502: {{ $labels.outcome }}"
          description: A unit's address is missing, unusable or outside `targets.allow`. The access log shows a refused one.

      - alert: CuRouterUnknownPolicy
        expr: sum by (instance) (rate(cu_router_requests{outcome="unknown-policy"}[5m])) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: A route names a policy that does not exist, and its requests get 500
          description: Add the policy to `policies`, or mend the route's cu-router-policy annotation.

      - alert: CuRouterStreamsClosedByOutage
        expr: sum by (instance) (increase(cu_router_streams_closed{cause="unavailable"}[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: Open streams were closed because their rechecks failed for longer than `recheckGrace`
          description: Their users were cut off though nobody denied them.

      - alert: CuRouterCacheTooSmall
        expr: |
          sum by (instance) (rate(cu_router_cache_evictions[15m]))
            / sum by (instance) (rate(cu_router_cache_misses[15m])) > 0.5
        for: 30m
        labels: {severity: info}
        annotations:
          summary: Most new cache entries push out a live one
          description: Raise `cache.entries`, or give the busy rules `cacheBy`.
