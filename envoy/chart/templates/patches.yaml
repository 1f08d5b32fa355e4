{{- $listeners := include "cu-router.xdsListeners" . }}
{{- if and (include "cu-router.retryFetch" .) $listeners }}
---
# On an install, a proxy can get the filter before it can reach the controller's module server. Envoy Gateway 1.6 and
# 1.7 let it try again only once, within a second, and then it answers 503 for good. These are 1.9's own settings.
{{- $retries := dict "num_retries" 10 "retry_back_off" (dict "base_interval" "1s" "max_interval" "30s") }}
{{ include "cu-router.patch" (list . "-fetch" "vm_config/code/remote/retry_policy" $retries) }}
{{- end }}
{{- if .Values.downloads.enabled }}
{{- if not $listeners }}
{{- fail "downloads.enabled needs the listeners to patch: set gateway.listeners or downloads.xdsListeners" }}
{{- end }}
---
# Envoy hands a Wasm filter the body of a paused request only with this option, which Envoy Gateway has no field for.
{{ include "cu-router.patch" (list . "-downloads" "allow_on_headers_stop_iteration" true) }}
{{- end }}
