# Sends the workflow sockets of one unit in ten to its canary pod, and anyone's who asks by header.
accessControl: {cluster: access-control}
targets:
  allow: [{host: "*.svc.cluster.local", ports: [8085]}]

rules:
  - name: canary-on-request
    match:
      path: {exact: /wsapi/workflow-websocket}
      headers: [{name: x-canary, exact: "true"}]
    tags: {cuid: {query: cuid}}
    destination: {version: canary}

  - name: workflow-socket
    match: {path: {exact: /wsapi/workflow-websocket}}
    tags: {cuid: {query: cuid}}
    split:
      - {weight: 90, destination: recorded}
      - {weight: 10, destination: {version: canary}}
    # A unit holds state, so all its users must land on the same pod.
    stickyBy: [cuid]

  - name: other

outbounds:
  - name: canary
    selector: {cuid: "*", version: canary}
    host: "computing-unit-{cuid}.canary.svc.cluster.local"
    port: 8085
