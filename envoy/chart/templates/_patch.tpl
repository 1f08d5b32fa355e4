{{- /* Envoy's names for the Gateway's listeners, with spaces between them. */}}
{{- define "cu-router.xdsListeners" -}}
{{- $listeners := .Values.downloads.xdsListeners }}
{{- if not $listeners }}
{{- range .Values.gateway.listeners }}
{{- $listeners = append $listeners (printf "%s/%s/%s" (include "cu-router.gatewayNamespace" $) $.Values.gateway.name .) }}
{{- end }}
{{- end }}
{{- join " " $listeners }}
{{- end }}

{{- /* "true" or nothing. Unless the value is set, an upgrade adds no patch, which Helm may have no right to write. */}}
{{- define "cu-router.retryFetch" -}}
{{- $on := .Values.image.retryFetch }}
{{- if not (kindIs "bool" $on) }}
{{- $policy := lookup "gateway.envoyproxy.io/v1alpha1" "EnvoyExtensionPolicy" .Release.Namespace .Release.Name }}
{{- $on = or (not $policy) (dig "metadata" "annotations" "cu-router/retry-fetch" "" $policy) }}
{{- end }}
{{- if $on }}true{{ end }}
{{- end }}

{{- /*
An EnvoyPatchPolicy that sets one field of Envoy's plugin configuration. Takes the root context, a suffix for the name,
the field's path and its value.

The filter is absent while its image cannot be pulled, and on Envoy Gateway 1.6.3 a patch that matches nothing stops all
updates to the Gateway. So a placeholder is added for the patch to match, and then removed.
*/}}
{{- define "cu-router.patch" -}}
{{- $root := index . 0 }}
{{- $path := index . 2 }}
{{- $value := index . 3 }}
{{- $filter := printf "envoy.filters.http.wasm/envoyextensionpolicy/%s/%s/wasm/0" $root.Release.Namespace $root.Release.Name -}}
apiVersion: gateway.envoyproxy.io/v1alpha1
kind: EnvoyPatchPolicy
metadata:
  name: {{ print $root.Release.Name (index . 1) | quote }}
  namespace: {{ include "cu-router.gatewayNamespace" $root | quote }}
  labels:
    {{- include "cu-router.labels" $root | nindent 4 }}
spec:
  targetRef: {group: gateway.networking.k8s.io, kind: Gateway, name: {{ quote $root.Values.gateway.name }}}
  type: JSONPatch
  jsonPatches:
    {{- range splitList " " (include "cu-router.xdsListeners" $root) }}
    - type: type.googleapis.com/envoy.config.listener.v3.Listener
      name: {{ quote . }}
      operation:
        op: add
        jsonPath: "..http_filters"
        path: /0
        value:
          name: cu-router-placeholder
          disabled: true
          typed_config:
            "@type": type.googleapis.com/envoy.extensions.filters.http.wasm.v3.Wasm
            config: {vm_config: {code: {remote: {sha256: none, http_uri: {uri: none, cluster: none, timeout: 1s}}}}}
    - type: type.googleapis.com/envoy.config.listener.v3.Listener
      name: {{ quote . }}
      operation:
        op: add
        jsonPath: "..http_filters[?(@.name=='{{ $filter }}' || @.name=='cu-router-placeholder')]"
        path: /typed_config/config/{{ $path }}
        value: {{ toJson $value }}
    - type: type.googleapis.com/envoy.config.listener.v3.Listener
      name: {{ quote . }}
      operation:
        op: remove
        jsonPath: "..http_filters[?(@.name=='cu-router-placeholder')]"
    {{- end }}
{{- end }}
