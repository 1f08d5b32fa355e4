{{- /*
Takes the root context and the Gateway. Fails if the release would give a running proxy its first Wasm filter, and that
could crash it: on a CPU with protection keys, Envoy 1.36 and 1.37 segfault when V8 starts after the worker threads.
1.39 does not, and any other image counts as unsafe. The same pods show whether this is Envoy Gateway 1.7 (see traffic.yaml).
*/}}
{{- define "cu-router.checkProxies" -}}
{{- $root := first . }}
{{- $gateway := last . }}

{{- $running := false }}
{{- $policy := lookup "gateway.envoyproxy.io/v1alpha1" "EnvoyExtensionPolicy" $root.Release.Namespace $root.Release.Name }}
{{- range ($policy.status).ancestors }}
{{- $here := and (eq .ancestorRef.name $gateway.metadata.name) (eq (.ancestorRef.namespace | default $root.Release.Namespace) $gateway.metadata.namespace) }}
{{- range .conditions }}
{{- $running = or $running (and $here (eq .type "Accepted") (eq .status "True")) }}
{{- end }}
{{- end }}

{{- if not $running }}
{{- $namespace := ($root.Values.proxies).namespace | default "" }}
{{- $found := false }}
{{- $unsafe := list }}
{{- $gateway17 := false }}
{{- /* Pods, because a Deployment has the fix before its rollout is over. */}}
{{- range $pod := (lookup "v1" "Pod" $namespace "").items }}
{{- $labels := $pod.metadata.labels | default dict }}
{{- $owner := printf "%s/%s" (get $labels "gateway.envoyproxy.io/owning-gateway-namespace") (get $labels "gateway.envoyproxy.io/owning-gateway-name") }}
{{- $owned := eq $owner (printf "%s/%s" $gateway.metadata.namespace $gateway.metadata.name) }}
{{- $merged := eq (get $labels "gateway.envoyproxy.io/owning-gatewayclass") $gateway.spec.gatewayClassName }}
{{- if and (or $owned $merged) (not (has ($pod.status).phase (list "Failed" "Succeeded"))) }}
{{- $found = true }}
{{- range $pod.spec.containers }}
{{- $version := regexFind `[:-]v[0-9]+\.[0-9]+\.[0-9]+` (last (splitList "/" .image)) | trimAll ":-v" }}
{{- $fixed := semverCompare ">=1.39.0" ($version | default "0.0.0") }}
{{- $gateway17 = or $gateway17 (and (eq .name "envoy") (hasPrefix "1.37." $version)) }}
{{- $startsV8 := contains "envoy.bootstrap.wasm" (join " " .args) }}
{{- if and (eq .name "envoy") (not $fixed) (not $startsV8) }}
{{- $unsafe = append $unsafe (printf "%s/%s (%s)" $pod.metadata.namespace $pod.metadata.name .image) }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}

{{- if and $namespace (not $found) }}
{{- fail (printf "Gateway %s has no proxy pod in the namespace %s: correct proxies.namespace" $gateway.metadata.name $namespace) }}
{{- end }}
{{- with $unsafe }}
{{- fail (printf "these proxies could crash when they get their first Wasm filter: %s. Give the Gateway the EnvoyProxy in envoy/gateway/start-v8.yaml, and wait until the old pods are gone. If they run Envoy 1.39 or later, or another Wasm filter, set proxies.check=false" (join ", " .)) }}
{{- end }}
{{- if and $gateway17 ($root.Values.traffic).dns }}
{{- fail "the proxies run Envoy 1.37, as Envoy Gateway 1.7 does, where traffic.dns sends an allowed request to the client's own Host: set traffic.dns to null" }}
{{- end }}
{{- end }}
{{- end }}
