{{- /*
Puts the site's names in the place of Texera's default ones. After `helm upgrade --reuse-values` from a chart that
had no `texera` section, that section is missing, so each name has its default here too.
*/}}

{{- define "cu-router.jupyterBasePath" -}}
{{ (.Values.texera).jupyterBasePath | default "/jupyter" }}
{{- end }}

{{- /* Takes the root context and a Gateway API path match, and gives the match as JSON. */}}
{{- define "cu-router.sitePath" -}}
{{- $base := include "cu-router.jupyterBasePath" (first .) }}
{{- $path := deepCopy (last .) }}
{{- if eq $path.type "RegularExpression" }}{{ $base = regexQuoteMeta $base }}{{ end }}
{{- $_ := set $path "value" (include "cu-router.rebase" (list $base $path.value)) }}
{{- toJson $path }}
{{- end }}

{{- /* Takes the root context and the plugin configuration, which it changes in place. */}}
{{- define "cu-router.useSiteNames" -}}
{{- $values := (first .).Values }}
{{- $config := last . }}
{{- $service := "texera-workflow-computing-unit-svc" }}
{{- $units := "texera-workflow-computing-unit-pool" }}
{{- $jupyter := "texera-jupyter-pool" }}
{{- $siteService := ($values.texera).unitService | default $service }}
{{- $siteUnits := ($values.texera).unitNamespace | default $units }}
{{- $siteJupyter := ($values.texera).jupyterNamespace | default $jupyter }}

{{- range concat $config.targets.allow ($config.outbounds | default list) }}
{{- if kindIs "string" .host }}
{{- $host := replace (printf ".%s.%s." $service $units) (printf ".%s.%s." $siteService $units) .host }}
{{- $entry := . }}
{{- range $default, $namespace := dict $units $siteUnits $jupyter $siteJupyter }}
{{- $suffix := printf ".%s.svc.cluster.local" $default }}
{{- if hasSuffix $suffix $host }}
{{- $_ := set $entry "host" (printf "%s.%s.svc.%s" (trimSuffix $suffix $host) $namespace $values.clusterDomain) }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}

{{- $base := include "cu-router.jupyterBasePath" (first .) }}
{{- range $config.rules }}
{{- $path := (.match).path }}
{{- if kindIs "map" $path }}
{{- range $kind, $text := $path }}
{{- if kindIs "string" $text }}
{{- $site := ternary (regexQuoteMeta $base) $base (eq $kind "regex") }}
{{- $_ := set $path $kind (include "cu-router.rebase" (list $site $text)) }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}

{{- /* Takes a base path, and a path or a regular expression in which it replaces a leading /jupyter. */}}
{{- define "cu-router.rebase" -}}
{{ regexReplaceAll `^(\^?)/jupyter($|[/($])` (last .) (print "${1}" (first .) "${2}") }}
{{- end }}
