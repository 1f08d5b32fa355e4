{{- /* Fails unless ext_authz guards all of shadow.route. Of several policies the oldest wins, so each must be a guard. */}}
{{- define "cu-router.checkShadow" -}}
{{- $route := .Values.shadow.route }}
{{- if not (lookup "gateway.networking.k8s.io/v1" "HTTPRoute" .Release.Namespace $route) }}
{{- fail (printf "there is no HTTPRoute %s/%s: correct shadow.route" .Release.Namespace $route) }}
{{- end }}
{{- $guarded := false }}
{{- range $policy := (lookup "gateway.envoyproxy.io/v1alpha1" "SecurityPolicy" .Release.Namespace "").items }}
{{- range append ($policy.spec.targetRefs | default list) ($policy.spec.targetRef | default dict) }}
{{- if and (eq (.kind | default "") "HTTPRoute") (eq (.name | default "") $route) }}
{{- if or (not $policy.spec.extAuth) ($policy.spec.extAuth).failOpen }}
{{- fail (printf "a shadow guards nothing, and SecurityPolicy %s on HTTPRoute %s has no extAuth or fails open" $policy.metadata.name $route) }}
{{- end }}
{{- $guarded = or $guarded (not .sectionName) }}
{{- end }}
{{- end }}
{{- end }}
{{- if not $guarded }}
{{- fail (printf "a shadow guards nothing, and no SecurityPolicy with extAuth names the whole HTTPRoute %s: correct shadow.route" $route) }}
{{- end }}
{{- end }}
