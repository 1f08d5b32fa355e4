{{- if not (.Values.shadow).route }}
{{- if .Values.tls.enabled }}
apiVersion: gateway.envoyproxy.io/v1alpha1
kind: Backend
{{ include "cu-router.metadata" (list . "-tls-units") }}
spec:
  type: DynamicResolver
  tls:
    {{- include "cu-router.backendTls" .Values.tls | nindent 4 }}
    # Few servers take a WebSocket over HTTP/2.
    alpnProtocols: [http/1.1]
{{- else if .Values.tls.clientCertificateSecret }}
{{- fail "tls.clientCertificateSecret has no effect without TLS: set tls.enabled" }}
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
{{- end }}
