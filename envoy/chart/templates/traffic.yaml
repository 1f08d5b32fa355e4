{{- if not (.Values.shadow).route }}
{{- $traffic := deepCopy (.Values.traffic | default dict) }}
{{- include "cu-router.dropNulls" $traffic }}
apiVersion: gateway.envoyproxy.io/v1alpha1
kind: BackendTrafficPolicy
{{ include "cu-router.metadata" (list . "") }}
spec:
  {{- include "cu-router.targetRefs" .Release.Name | nindent 2 }}
  {{- with $traffic }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
---
# On Envoy Gateway 1.7 a filter does the entry rule's rewrite, and a listener from before the install lacks it.
# The rule would then follow the client's Host, so its cluster is allowed no request at all.
apiVersion: gateway.envoyproxy.io/v1alpha1
kind: BackendTrafficPolicy
{{ include "cu-router.metadata" (list . "-entry") }}
spec:
  targetRefs:
    - {group: gateway.networking.k8s.io, kind: HTTPRoute, name: {{ quote .Release.Name }}, sectionName: entry}
  circuitBreaker: {maxConnections: 0, maxParallelRequests: 0, maxPendingRequests: 0}
  {{- /* With `dns`, 1.7 names that filter after the policy, and the other rules lose their rewrite. So there it must be unset. */}}
  {{- with omit $traffic "circuitBreaker" }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- end }}
