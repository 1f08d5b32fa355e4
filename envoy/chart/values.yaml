# The defaults fit a Texera release named `texera`. Install the chart in that release's namespace.

image:
  # Required to install: what `just push` printed, such as REGISTRY/cu-router@sha256:DIGEST.
  url: ""
  # A Secret in this namespace with the key .dockerconfigjson. Envoy Gateway's controller does the pull.
  pullSecret: ""
  # Adds an EnvoyPatchPolicy that has a proxy retry its fetch of the module ten times. Envoy Gateway 1.6 and 1.7 need it.
  # null: on for a new release, and on an upgrade as the release had it.
  retryFetch: null

gateway:
  name: texera-gateway
  # Empty: the release's namespace.
  namespace: ""
  # The listeners to serve on. Empty: all of them.
  listeners: [http, https]

proxies:
  # Refuse to add the filter to a running proxy that could crash on its first Wasm filter.
  # The fix for such proxies is the project's envoy/gateway/start-v8.yaml.
  check: true
  # Where the Gateway's proxy pods run. Empty: look in every namespace.
  namespace: ""

route:
  # Empty: each listener's hostname, or any host where it has none.
  hostnames: []
  # Gateway API path matches. These outrank the same paths in Texera's own route, because Envoy Gateway puts a
  # regular expression before a prefix and a longer one before a shorter. So that route can stay, for the way back.
  paths:
    - {type: RegularExpression, value: "^/wsapi(/.*)?$"}
    - {type: RegularExpression, value: "^/api/executions/[0-9]+/stats/[0-9]+$"}
    - {type: RegularExpression, value: "^/api/executions/result/export(/.*)?$"}
    - {type: RegularExpression, value: "^/api/pve(/.*)?$"}
    - {type: RegularExpression, value: "^/jupyter(/.*)?$"}
  # Gateway API header matches that a request must also meet, to try cu-router before everyone gets it.
  headers: []
  # gateway.envoyproxy.io/cu-router-policy names the route's policy, with config.routePolicies.
  # Before you change it on a running release, read "Changes that can crash a proxy" in docs/envoy-gateway.md.
  annotations: {}

shadow:
  # An HTTPRoute in this namespace that ext_authz guards, such as texera-dynamic-routes. With it, the chart makes no
  # route for the units. The filter runs on that one instead, and only counts what it would do.
  route: ""

# For the Prometheus Operator, whose CRDs must be installed.
monitoring:
  # A PodMonitor for the Gateway's proxies, which gives cu-router's metrics their labels.
  scrape: false
  # A PrometheusRule with the alerts in alerts.yaml. They need those labels.
  rules: false
  # Added to both, for your Prometheus to select them by.
  labels: {}
  # The labels of the proxy pods. Empty: those that name the Gateway.
  podLabels: {}

accessControl:
  # A Service in this namespace, or a full DNS name.
  host: access-control-service-svc
  port: 9096
  tls:
    # Send checks over TLS, and verify the service's certificate against its full DNS name.
    enabled: false
    # As under `tls` below.
    caConfigMap: ""
    clientCertificateSecret: ""

# `route.paths` and `config` are written with Texera's default names. The chart puts these in their place.
clusterDomain: cluster.local
texera:
  unitNamespace: texera-workflow-computing-unit-pool
  unitService: texera-workflow-computing-unit-svc
  jupyterNamespace: texera-jupyter-pool
  jupyterBasePath: /jupyter

# Added to config.targets.allow, such as {host: gpu1.lab.example, ports: [443], scheme: https}.
extraTargets: []

# The BackendTrafficPolicy for units. Any field of its spec but the target can be added.
# Before you change it on a running release, read "Changes that can crash a proxy" in docs/envoy-gateway.md.
traffic:
  timeout:
    tcp:
      connectTimeout: 5s
    http:
      # The longest export. Envoy Gateway also makes it the longest silence on a socket, but never under 1h.
      requestTimeout: 6h
      # A rebuilt Jupyter pod keeps its name, and a pooled connection to the old address would hang.
      connectionIdleTimeout: 30s
  # On Envoy Gateway 1.7, set this to null: with it, an allowed request goes to the client's own Host.
  dns:
    # How long a name that did not resolve stays failed, as a new pod's does at first.
    dnsRefreshRate: 2s
  # Envoy's 1,024 would be shared by all sockets to all units.
  circuitBreaker:
    maxConnections: 65536
    maxParallelRequests: 65536
    maxPendingRequests: 65536
  # Ends the sockets of a remote unit that vanished without closing them.
  tcpKeepalive:
    idleTime: 60s
    interval: 10s
    probes: 3

# Before you change it on a running release, read "Changes that can crash a proxy" in docs/envoy-gateway.md.
tls:
  # Reach units recorded as https:// or wss://. Off: they get 502 tls-unavailable.
  enabled: false
  # A ConfigMap in this namespace with the key ca.crt. Empty: the proxy image's own trust store.
  caConfigMap: ""
  # A kubernetes.io/tls Secret in this namespace. The proxies present it, so that a unit can refuse everyone else.
  clientCertificateSecret: ""

downloads:
  # Adds the EnvoyPatchPolicy that `forwardBody` needs. Off: the chart drops `forwardBody` from every rule.
  enabled: false
  # Envoy's names for the listeners to patch, for image.retryFetch too.
  # Empty: NAMESPACE/GATEWAY/LISTENER for each of gateway.listeners.
  # With the XDSNameSchemeV2 runtime flag they are tcp-80 and tcp-443.
  xdsListeners: []

# The plugin configuration. The chart adds mode, accessControl.cluster, targets.header and targets.schemeHeader.
# This is the project's examples/texera.yaml, which explains each rule; their order matters.
config:
  targets:
    allow:
      - {host: "*.texera-workflow-computing-unit-pool.svc.cluster.local", ports: [8085]}
      - {host: "*.texera-jupyter-pool.svc.cluster.local", ports: [8888]}
  # A revocation takes up to 30 s. `allowFor: 10s` makes that 10 s for new requests.
  defaults: {timeout: 10s, allowFor: 30s, recheckEvery: 30s}
  rules:
    - name: workflow-socket
      match:
        method: [GET, HEAD, POST, PUT, DELETE]
        path: {exact: /wsapi/workflow-websocket}
      tags: {cuid: {query: cuid}}
      cacheBy: [cuid]
      cacheAs: unit
    - name: statistics
      match:
        method: [GET, HEAD, POST, PUT, DELETE]
        path: {template: "/api/executions/{wid:number}/stats/{eid:number}"}
      tags: {cuid: {query: cuid}}
      cacheBy: [cuid]
      cacheAs: unit
    - name: download
      match: {method: POST, path: {exact: /api/executions/result/export/local}}
      tags: {cuid: {query: cuid}}
      forwardBody: {maxBytes: 32768}
    - name: export
      match:
        method: [GET, HEAD, POST, PUT, DELETE]
        path: {prefix: /api/executions/result/export}
      tags: {cuid: {query: cuid}}
      cacheBy: [cuid]
      cacheAs: unit
    - name: delete-environments
      match:
        method: [GET, HEAD, POST, PUT, DELETE]
        path: {template: "/api/pve/pves/{cuid:number}"}
      tags: {cuid: {query: cuid}}
      cacheBy: [cuid]
      cacheAs: unit
    - name: delete-package
      match:
        method: [GET, HEAD, POST, PUT, DELETE]
        path: {template: "/api/pve/{cuid:number}/{environment}/packages/{package}"}
      tags: {cuid: {query: cuid}}
      cacheBy: [cuid]
      cacheAs: unit
    - name: environments
      match:
        method: [GET, HEAD, POST, PUT, DELETE]
        path: {prefix: /api/pve}
      tags: {cuid: {query: cuid}}
      cacheBy: [cuid]
      cacheAs: unit
    - name: install-socket
      match:
        method: [GET, HEAD, POST, PUT, DELETE]
        path: {prefix: /wsapi/pve}
      tags: {cuid: {query: cuid}}
      cacheBy: [cuid]
      cacheAs: unit
    - name: environments-short-path
      match:
        method: [GET, HEAD, POST, PUT, DELETE]
        path: {prefix: /pve}
      tags: {cuid: {query: cuid}}
      cacheBy: [cuid]
      cacheAs: unit
    - name: other-socket
      match: {path: {contains: /wsapi/workflow-websocket}}
      tags: {cuid: {query: cuid}}
    - name: other-executions
      match: {path: {contains: /api/executions/}}
      tags: {cuid: {query: cuid}}
    - name: jupyter
      match: {path: {template: "/jupyter/{uid:number}/**"}}
      cacheBy: [uid]
    - name: other
  outbounds:
    - name: in-cluster
      selector: {cuid: "*"}
      host: "computing-unit-{cuid}.texera-workflow-computing-unit-svc.texera-workflow-computing-unit-pool.svc.cluster.local"
      port: 8085
