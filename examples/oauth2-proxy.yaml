# A cache in front of oauth2-proxy, for backends that Envoy's own routes lead to.
# oauth2-proxy/envoy.yaml holds this configuration, and docs/auth-services.md explains it.
accessControl:
  cluster: oauth2-proxy
  # The check has the client's method and path. For forward-auth, write `path: /` instead.
  pathPrefix: /
  # It says 202 on /oauth2/auth, and 200 elsewhere.
  allowStatuses: [200, 202]
  # The session cookie is the only credential.
  requestHeaders: []
  cookies: ["_oauth2_proxy*"]
  identityHeaders: [x-auth-request-user, x-auth-request-email]
  # A renewed session goes back to the browser.
  clientHeaders: [set-cookie]

defaults:
  # A check that renews the session waits for the identity provider too.
  timeout: 10s
  allowFor: 30s
  recheckEvery: 30s

rules:
  - name: site
    # oauth2-proxy gives a session the same answer on every path, so one verdict serves them all.
    match: {host: {regex: "(?<host>.+)"}}
    cacheBy: [host]
    destination: route
