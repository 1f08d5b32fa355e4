{{- /* Stops an install that would break or weaken the gateway. `lookup` finds nothing under `helm template`. */}}
{{- $namespace := include "cu-router.gatewayNamespace" . }}
{{- $name := .Values.gateway.name }}
{{- if lookup "gateway.networking.k8s.io/v1" "Gateway" $namespace "" }}

{{- if not .Values.image.url }}
{{- fail "image.url is not set: push the image with `just push REF` and set image.url to what it prints" }}
{{- end }}

{{- $gateway := lookup "gateway.networking.k8s.io/v1" "Gateway" $namespace $name }}
{{- if not $gateway }}
{{- fail (printf "there is no Gateway %s/%s: set gateway.name and gateway.namespace" $namespace $name) }}
{{- end }}

{{- $listeners := list }}
{{- range $gateway.spec.listeners }}{{ $listeners = append $listeners .name }}{{ end }}
{{- range .Values.gateway.listeners }}
{{- if not (has . $listeners) }}
{{- fail (printf "Gateway %s has no listener %s: set gateway.listeners to some of %v" $name . $listeners) }}
{{- end }}
{{- end }}

{{- $header := include "cu-router.schemeHeader" . }}
{{- range (lookup "gateway.envoyproxy.io/v1alpha1" "ClientTrafficPolicy" $namespace "").items }}
{{- $ours := hasKey .spec "targetSelectors" }}
{{- range append (.spec.targetRefs | default list) (.spec.targetRef | default dict) }}
{{- $ours = or $ours (eq (.name | default "") $name) }}
{{- end }}
{{- $allowed := eq (dig "headers" "withUnderscoresAction" "" .spec) "Allow" }}
{{- $removed := has $header (dig "headers" "earlyRequestHeaders" "remove" list .spec) }}
{{- if and $ours $allowed (not $removed) }}
{{- fail (printf "ClientTrafficPolicy %s lets clients send %s: add it to that policy's headers.earlyRequestHeaders.remove" .metadata.name $header) }}
{{- end }}
{{- end }}

{{- if (.Values.shadow).route }}
{{- include "cu-router.checkShadow" . }}
{{- end }}

{{- if ne (toString (.Values.proxies).check) "false" }}
{{- include "cu-router.checkProxies" (list . $gateway) }}
{{- end }}

{{- end }}
