# Field by field, the first of these that is set wins: `overrides`, the rule's policy, the route's, `defaults`.
accessControl: {cluster: access-control}
targets:
  allow: [{host: "*.svc.cluster.local", ports: [8085]}]

defaults: {allowFor: 1m}
# No policy can let an open socket go unchecked for longer.
overrides: {recheckEvery: 15s}

policies:
  # Ask every time.
  strict: {allowFor: 0s, denyFor: 0s}
  # Keep serving known callers while the service is down.
  resilient: {allowFor: 2s, staleFor: 10m}

# An HTTPRoute may opt in too, with the annotation gateway.envoyproxy.io/cu-router-policy: strict
routePolicies: true

rules:
  - name: deletions
    match: {method: DELETE}
    policy: strict
  - name: statistics
    match: {path: {template: "/api/executions/{wid}/stats/{eid}"}}
    policy: resilient
  - name: other
