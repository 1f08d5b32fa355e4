{{- if .Values.tls.enabled }}
apiVersion: gateway.envoyproxy.io/v1alpha1
kind: Backend
{{ include "cu-router.metadata" (list . "-tls-units") }}
spec:
  type: DynamicResolver
  tls:
    {{- with .Values.tls.caConfigMap }}
    caCertificateRefs:
      - {group: "", kind: ConfigMap, name: {{ quote . }}}
    {{- else }}
    wellKnownCACertificates: System
    {{- end }}
    # Envoy Gateway 1.6 and 1.7 would stop at TLS 1.2.
    maxVersion: "1.3"
    # Few servers take a WebSocket over HTTP/2.
    alpnProtocols: [http/1.1]
{{- else }}
apiVersion: gateway.envoyproxy.io/v1alpha1
kind: HTTPRouteFilter
{{ include "cu-router.metadata" (list . "-no-tls") }}
spec:
  directResponse:
    statusCode: 502
    contentType: application/json
    body:
      type: Inline
      inline: '{"reason":"tls-unavailable","message":"The unit needs TLS, which this gateway is not set up for."}'
{{- end }}
