# A merge patch for the Gateway's EnvoyProxy. The log gets cu-router's fields and the client's address, and loses the
# query, which is where tokens travel.
#
#   kubectl -n NAMESPACE patch envoyproxy NAME --type merge --patch-file access-log.yaml
spec:
  telemetry:
    accessLog:
      settings:
        - sinks: [{type: File, file: {path: /dev/stdout}}]
          format:
            type: Text
            text: "%START_TIME% %REQ(:METHOD)% %PATH(NQ:PATH)% %PROTOCOL% status=%RESPONSE_CODE% flags=%RESPONSE_FLAGS% ms=%DURATION% id=%REQ(X-REQUEST-ID)% %FILTER_STATE(wasm.cu_router:PLAIN)% client=%DOWNSTREAM_REMOTE_ADDRESS_WITHOUT_PORT%\n"
