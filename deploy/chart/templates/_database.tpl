{{- define "recorder.escape" -}}
{{ . | toString | urlquery | replace "+" "%20" }}
{{- end }}

{{/* A URL from the fields of Flyte's `postgres` settings, whose options are separated by spaces. */}}
{{- define "recorder.databaseUrl" -}}
postgres://{{ include "recorder.escape" .username }}
{{- with .password }}:{{ include "recorder.escape" . }}{{ end -}}
@{{ .host }}:{{ .port | default 5432 | int }}/{{ .dbname }}
{{- with .options }}?{{ regexReplaceAll "\\s+" (trim .) "&" }}{{ end -}}
{{- end }}

{{/* The URL of the database that a running flyte-binary uses. Flyte merges its files in the order of their names. */}}
{{- define "recorder.flyteDatabaseUrl" -}}
{{- $flyte := .Values.database.fromFlyte -}}
{{- $files := dict -}}
{{- range $name, $text := (lookup "v1" "ConfigMap" .Release.Namespace (printf "%s-config" $flyte)).data -}}
{{- $_ := set $files $name $text -}}
{{- end -}}
{{- range $name, $encoded := (lookup "v1" "Secret" .Release.Namespace (printf "%s-config-secret" $flyte)).data -}}
{{- $_ := set $files $name (b64dec $encoded) -}}
{{- end -}}
{{- $postgres := dict -}}
{{- range $files -}}
{{- $postgres = mergeOverwrite $postgres (fromYaml . | dig "runs" "database" "postgres" dict) -}}
{{- end -}}
{{- if not $postgres.host -}}
{{- fail (printf "database.fromFlyte: found no database in ConfigMap %s/%s-config. Check the name, or give database.existingSecret (helm template cannot read the cluster)" .Release.Namespace $flyte) -}}
{{- end -}}
{{- if or $postgres.passwordPath (has $postgres.host (list "127.0.0.1" "localhost")) -}}
{{- fail "database.fromFlyte: Flyte's password file or database address exists only inside its own pod. Give database.existingSecret" -}}
{{- end -}}
{{- include "recorder.databaseUrl" (ternary $postgres (omit $postgres "options") (empty .Values.database.caSecret)) -}}
{{- end }}

{{- define "recorder.databaseEnv" -}}
{{- with .Values.database -}}
- name: FLYTE_RECORDER_DATABASE_URL
{{- if .fromFlyte }}
  valueFrom:
    secretKeyRef: { name: {{ include "recorder.name" $ }}-database, key: url }
{{- else if .host }}
  value: {{ include "recorder.databaseUrl" . | quote }}
- name: PGPASSWORD
  valueFrom:
    secretKeyRef: { name: {{ quote .existingSecret }}, key: {{ quote .passwordKey }} }
{{- else }}
  valueFrom:
    secretKeyRef: { name: {{ quote .existingSecret }}, key: {{ quote .urlKey }} }
{{- end }}
{{- if .caSecret }}
- name: PGSSLMODE
  value: verify-full
- name: NODE_EXTRA_CA_CERTS
  value: /etc/flyte-recorder/database-ca/ca.crt
{{- end }}
{{- end }}
{{- end }}
