# Gives each unit a hostname: cu-7.example.com is unit 7. Any other host gets 404.
accessControl: {cluster: access-control}
targets:
  allow: [{host: "*.svc.cluster.local", ports: [8085]}]

rules:
  - name: unit-hostname
    match: {host: {template: "cu-{cuid:number}.example.com"}}
    # A second source for the tag, so a query that names another unit gets 400.
    tags: {cuid: {query: cuid}}
    # The service reads the unit from the query, and knows nothing of hostnames.
    checkQuery: {cuid: "{cuid}"}
