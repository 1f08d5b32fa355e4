{{- if .Values.downloads.enabled }}
{{- $namespace := include "cu-router.gatewayNamespace" . }}
{{- $listeners := .Values.downloads.xdsListeners }}
{{- if not $listeners }}
{{- range .Values.gateway.listeners }}
{{- $listeners = append $listeners (printf "%s/%s/%s" $namespace $.Values.gateway.name .) }}
{{- else }}
{{- fail "downloads.enabled needs the listeners to patch: set gateway.listeners or downloads.xdsListeners" }}
{{- end }}
{{- end }}
{{- $filter := printf "envoy.filters.http.wasm/envoyextensionpolicy/%s/%s/wasm/0" .Release.Namespace .Release.Name -}}
# Envoy hands a Wasm filter the body of a paused request only with this option, which Envoy Gateway has no field for.
apiVersion: gateway.envoyproxy.io/v1alpha1
kind: EnvoyPatchPolicy
metadata:
  name: "{{ .Release.Name }}-downloads"
  namespace: {{ quote $namespace }}
  labels:
    {{- include "cu-router.labels" . | nindent 4 }}
spec:
  targetRef: {group: gateway.networking.k8s.io, kind: Gateway, name: {{ quote .Values.gateway.name }}}
  type: JSONPatch
  jsonPatches:
    {{- range $listeners }}
    - type: type.googleapis.com/envoy.config.listener.v3.Listener
      name: {{ quote . }}
      operation:
        op: add
        jsonPath: "..http_filters[?(@.name=='{{ $filter }}')]"
        path: /typed_config/config/allow_on_headers_stop_iteration
        value: true
    {{- end }}
{{- end }}
