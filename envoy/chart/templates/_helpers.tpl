{{- define "cu-router.targetHeader" -}} x-cu-target {{- end }}

{{- /* Envoy Gateway's listeners refuse a header with an underscore, so only a filter can write this one. */}}
{{- define "cu-router.schemeHeader" -}} x_cu_scheme {{- end }}

{{- define "cu-router.gatewayNamespace" -}}
{{ .Values.gateway.namespace | default .Release.Namespace }}
{{- end }}

{{- define "cu-router.labels" -}}
app.kubernetes.io/name: {{ .Chart.Name }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- /* Takes the root context and a suffix for the name. */}}
{{- define "cu-router.metadata" -}}
{{- $root := first . -}}
metadata:
  name: {{ print $root.Release.Name (last .) | quote }}
  namespace: {{ $root.Release.Namespace | quote }}
  labels:
    {{- include "cu-router.labels" $root | nindent 4 }}
{{- end }}

{{- /* Takes a route's name. */}}
{{- define "cu-router.targetRefs" -}}
targetRefs:
  - {group: gateway.networking.k8s.io, kind: HTTPRoute, name: {{ quote . }}}
{{- end }}

{{- /* Where both routes attach. */}}
{{- define "cu-router.attachment" -}}
parentRefs:
  {{- range .Values.gateway.listeners | default (list "") }}
  - name: {{ $.Values.gateway.name | quote }}
    namespace: {{ include "cu-router.gatewayNamespace" $ | quote }}
    {{- with . }}
    sectionName: {{ quote . }}
    {{- end }}
  {{- end }}
{{- with .Values.route.hostnames }}
hostnames: {{ toJson . }}
{{- end }}
{{- end }}

{{- /* Takes the root context and the scheme that the filter must have written, or "" for any request. */}}
{{- define "cu-router.matches" -}}
{{- $root := first . }}
{{- $route := $root.Values.route }}
{{- $headers := $route.headers }}
{{- with last . }}
{{- $headers = append $headers (dict "name" (include "cu-router.schemeHeader" .) "value" .) }}
{{- end -}}
matches:
  {{- range $route.paths }}
  - path: {{ include "cu-router.sitePath" (list $root .) }}
    {{- with $headers }}
    headers: {{ toJson . }}
    {{- end }}
  {{- end }}
{{- end }}

{{- /* Takes the root context and the suffix of a DynamicResolver Backend. */}}
{{- define "cu-router.toTarget" -}}
{{- $name := (first .).Release.Name -}}
filters:
  - type: ExtensionRef
    extensionRef: {group: gateway.envoyproxy.io, kind: HTTPRouteFilter, name: "{{ $name }}-target"}
  # A unit behind another Envoy Gateway would refuse the underscore.
  - type: RequestHeaderModifier
    requestHeaderModifier: {remove: [{{ include "cu-router.schemeHeader" . }}]}
backendRefs:
  - {group: gateway.envoyproxy.io, kind: Backend, name: "{{ $name }}{{ last . }}"}
{{- end }}

{{- /* Takes `tls` or `accessControl.tls`, and gives the fields of a Backend's `tls`. */}}
{{- define "cu-router.backendTls" -}}
{{- with .caConfigMap -}}
caCertificateRefs:
  - {group: "", kind: ConfigMap, name: {{ quote . }}}
{{- else -}}
wellKnownCACertificates: System
{{- end }}
{{- with .clientCertificateSecret }}
clientCertificateRef: {group: "", kind: Secret, name: {{ quote . }}}
{{- end }}
# Envoy Gateway 1.6 and 1.7 would stop at TLS 1.2.
maxVersion: "1.3"
{{- end }}

{{- define "cu-router.calloutCluster" -}}
httproute/{{ .Release.Namespace }}/{{ .Release.Name }}-callout/rule/0
{{- end }}

{{- /*
Takes a map, and removes its null values in place. Helm removes only those that hide a default, and under
`--reuse-values` that default is already gone.
*/}}
{{- define "cu-router.dropNulls" -}}
{{- range $key, $value := . }}
{{- if kindIs "invalid" $value }}{{ $_ := unset $ $key }}
{{- else if kindIs "map" $value }}{{ include "cu-router.dropNulls" $value }}
{{- end }}
{{- end }}
{{- end }}

{{- define "cu-router.config" -}}
{{- if hasKey .Values.config "mode" }}
{{- fail "the chart sets config.mode: for a shadow, set shadow.route to a route that ext_authz guards" }}
{{- end }}
{{- $wiring := dict
  "accessControl" (dict "cluster" (include "cu-router.calloutCluster" .))
  "targets" (dict "header" (include "cu-router.targetHeader" .) "schemeHeader" (include "cu-router.schemeHeader" .))
}}
{{- $config := mergeOverwrite (deepCopy .Values.config) $wiring }}
{{- include "cu-router.dropNulls" $config }}
{{- if (.Values.shadow).route }}
{{- $_ := set $config "mode" "shadow" }}
{{- /* That route follows the Host, so the shadow must compare its target with that. */}}
{{- $_ := unset $config.targets "header" }}
{{- end }}
{{- include "cu-router.useSiteNames" (list . $config) }}
{{- $_ := set $config.targets "allow" (concat $config.targets.allow (.Values.extraTargets | default list)) }}
{{- if not .Values.downloads.enabled }}
{{- range $config.rules }}{{ $_ := unset . "forwardBody" }}{{ end }}
{{- end }}
{{- toYaml $config }}
{{- end }}
