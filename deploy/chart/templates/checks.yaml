{{- /* Refuses values that would install something unsafe or useless. It renders nothing. */ -}}
{{- with .Values }}
{{- if eq .mode "watcher" }}
  {{- if not .runService.url }}
    {{- fail "mode=watcher needs runService.url" }}
  {{- end }}
  {{- if or .ingress.enabled .migrate.enabled }}
    {{- fail "mode=watcher has no database and serves no reads: turn off ingress.enabled and migrate.enabled" }}
  {{- end }}
{{- else if not (or .database.fromFlyte .database.existingSecret) }}
  {{- fail "No database. Set database.existingSecret to a Secret that holds a Postgres URL under the key `url`, or database.fromFlyte to the name of Flyte's Deployment" }}
{{- else if and .database.fromFlyte (or .database.existingSecret .database.host) }}
  {{- fail "database.fromFlyte cannot be combined with database.existingSecret or database.host" }}
{{- end }}
{{- if not .image.repository }}
  {{- fail "Set image.repository. No image is published: build the Dockerfile and push it to a registry of your own" }}
{{- end }}
{{- if and (ne .mode "service") .guard.enabled (ne .watcher.receipt "own") }}
  {{- fail "The delete guard needs watcher.receipt=own, or no finished TaskAction could ever be deleted. Set that, or guard.enabled=false" }}
{{- end }}
{{- if and .auth.insecureNoAuth .auth.existingSecret }}
  {{- fail "auth.insecureNoAuth cannot be combined with auth.existingSecret" }}
{{- end }}
{{- if and .ingress.enabled (not .auth.insecureNoAuth) (not .ingress.suppliesToken) }}
  {{- fail "Flyte's clients do not have the read token, so this ingress would refuse their reads. Have the ingress add it and set ingress.suppliesToken, or set auth.insecureNoAuth" }}
{{- end }}
{{- if and .networkPolicy.enabled (not .networkPolicy.from) (or .ingress.enabled .serviceMonitor.enabled) }}
  {{- fail "The NetworkPolicy admits nobody: add the ingress controller or Prometheus to networkPolicy.from" }}
{{- end }}
{{- end }}
