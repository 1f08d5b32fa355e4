{{- $shadowed := (.Values.shadow).route -}}
apiVersion: gateway.envoyproxy.io/v1alpha1
kind: EnvoyExtensionPolicy
{{ include "cu-router.metadata" (list . "") }}
  {{- if include "cu-router.retryFetch" . }}
  annotations: {cu-router/retry-fetch: "true"}
  {{- end }}
spec:
  {{- include "cu-router.targetRefs" ($shadowed | default .Release.Name) | nindent 2 }}
  wasm:
    - name: cu-router
      {{- /* A shadow guards nothing, so its failure must not take the route down. */}}
      failOpen: {{ not (empty $shadowed) }}
      code:
        type: Image
        image:
          url: {{ .Values.image.url | default "image-url-is-not-set.invalid/cu-router" | quote }}
          {{- with .Values.image.pullSecret }}
          pullSecretRef: {name: {{ quote . }}}
          {{- end }}
      config:
        {{- include "cu-router.config" . | nindent 8 }}
