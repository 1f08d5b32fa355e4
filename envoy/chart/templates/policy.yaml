apiVersion: gateway.envoyproxy.io/v1alpha1
kind: EnvoyExtensionPolicy
{{ include "cu-router.metadata" (list . "") }}
spec:
  {{- include "cu-router.targetRefs" .Release.Name | nindent 2 }}
  wasm:
    - name: cu-router
      failOpen: false
      code:
        type: Image
        image:
          url: {{ .Values.image.url | default "image-url-is-not-set.invalid/cu-router" | quote }}
          {{- with .Values.image.pullSecret }}
          pullSecretRef: {name: {{ quote . }}}
          {{- end }}
      config:
        {{- include "cu-router.config" . | nindent 8 }}
