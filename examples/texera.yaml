# cu-router in front of Apache Texera's computing units, as its Helm chart names them.
#
# `cacheBy` states that the service's answer depends on nothing else in the path and query. So
# each rule that has it matches only requests that the service reads the same way, and the order
# of the rules matters. `cu-router explain` shows what happens to any request.
accessControl:
  cluster: access-control

targets:
  allow:
    - {host: "*.texera-workflow-computing-unit-pool.svc.cluster.local", ports: [8085]}
    - {host: "*.texera-jupyter-pool.svc.cluster.local", ports: [8888]}

rules:
  # The service refuses a path with a line terminator, a NUL or an empty segment, whatever the unit.
  # These come first so that a cached allow does not answer for such a path. It still can where the
  # oddity is not percent-encoded, as with a raw brace, but only for a caller who may reach that unit.
  - {name: line-feed, match: {path: {contains: "%0A"}}}
  - {name: carriage-return, match: {path: {contains: "%0D"}}}
  - {name: next-line, match: {path: {contains: "%C2%85"}}}
  - {name: line-separator, match: {path: {contains: "%E2%80%A8"}}}
  - {name: paragraph-separator, match: {path: {contains: "%E2%80%A9"}}}
  - {name: nul, match: {path: {contains: "%00"}}}
  - {name: empty-segment, match: {path: {contains: "//"}}}
  - {name: parameters-only-segment, match: {path: {contains: "/;"}}}

  - name: workflow-socket
    match: {path: {exact: /wsapi/workflow-websocket}}
    tags: {cuid: {query: cuid}}
    cacheBy: [cuid]

  - name: statistics
    match: {path: {template: "/api/executions/{wid:number}/stats/{eid:number}"}}
    tags: {cuid: {query: cuid}}
    cacheBy: [cuid]

  # A browser form, whose token is in the body alone.
  # Needs `allow_on_headers_stop_iteration: true` on Envoy's Wasm plugin.
  - name: download
    match: {method: POST, path: {exact: /api/executions/result/export/local}}
    tags: {cuid: {query: cuid}}
    forwardBody: {maxBytes: 32768}

  - name: export
    match: {path: {prefix: /api/executions/result/export}}
    tags: {cuid: {query: cuid}}
    cacheBy: [cuid]

  # These two name the unit in the path. A `cuid` in the query must agree with it.
  - name: delete-environments
    match: {path: {template: "/api/pve/pves/{cuid:number}"}}
    tags: {cuid: {query: cuid}}
    cacheBy: [cuid]

  - name: delete-package
    match: {path: {template: "/api/pve/{cuid:number}/{environment}/packages/{package}"}}
    tags: {cuid: {query: cuid}}
    cacheBy: [cuid]

  - name: environments
    match: {path: {prefix: /api/pve}}
    tags: {cuid: {query: cuid}}
    cacheBy: [cuid]

  - name: install-socket
    match: {path: {prefix: /wsapi/pve}}
    tags: {cuid: {query: cuid}}
    cacheBy: [cuid]

  - name: environments-short-path
    match: {path: {prefix: /pve}}
    tags: {cuid: {query: cuid}}
    cacheBy: [cuid]

  # The service takes any path that contains one of these for a unit's. One that predates Jupyter does
  # so even under /jupyter, so these come first, and are keyed on the whole path.
  - name: other-socket
    match: {path: {contains: /wsapi/workflow-websocket}}
    tags: {cuid: {query: cuid}}

  - name: other-executions
    match: {path: {contains: /api/executions/}}
    tags: {cuid: {query: cuid}}

  # Jupyter checks its own token; the service only says where the server is.
  - name: jupyter
    match: {path: {template: "/jupyter/{uid:number}/**"}}
    cacheBy: [uid]

  # The service has the last word on anything else.
  - name: other

outbounds:
  # For a unit that is allowed but has no recorded URI.
  - name: in-cluster
    selector: {cuid: "*"}
    host: "computing-unit-{cuid}.texera-workflow-computing-unit-svc.texera-workflow-computing-unit-pool.svc.cluster.local"
    port: 8085
