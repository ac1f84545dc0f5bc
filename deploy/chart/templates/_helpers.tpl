{{/* Short enough for the longest suffix, the Job's, within 63 characters. */}}
{{- define "recorder.name" -}}
{{- $name := ternary .Release.Name (printf "%s-%s" .Release.Name .Chart.Name) (contains .Chart.Name .Release.Name) -}}
{{- if gt (len $name) 46 -}}
{{- printf "%s-%s" ($name | trunc 37 | trimSuffix "-") (sha256sum $name | trunc 8) -}}
{{- else -}}
{{- $name -}}
{{- end -}}
{{- end }}

{{/* For objects outside the release's namespace, where two releases could share a name. */}}
{{- define "recorder.globalName" -}}
{{ include "recorder.name" . }}.{{ .Release.Namespace }}
{{- end }}

{{- define "recorder.identity" -}}
app.kubernetes.io/name: {{ .Chart.Name }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* The Job's pods must not match this. */}}
{{- define "recorder.selector" -}}
{{ include "recorder.identity" . }}
flyte-recorder/serves: "true"
{{- end }}

{{- define "recorder.labels" -}}
{{ include "recorder.identity" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ .Chart.Name }}-{{ .Chart.Version | replace "+" "_" }}
{{- end }}

{{- define "recorder.metadata" -}}
name: {{ include "recorder.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels: {{- include "recorder.labels" . | nindent 2 }}
{{- end }}

{{- define "recorder.tokenSecret" -}}
{{ .Values.auth.existingSecret | default (printf "%s-tokens" (include "recorder.name" .)) }}
{{- end }}

{{/* What the Deployment's and the Job's pods share. */}}
{{- define "recorder.pod" -}}
# A Service named flyte-recorder would otherwise set FLYTE_RECORDER_PORT=tcp://...
enableServiceLinks: false
securityContext: {{- toYaml .Values.podSecurityContext | nindent 2 }}
{{- with .Values.image.pullSecrets }}
imagePullSecrets: {{- toYaml . | nindent 2 }}
{{- end }}
{{- range $key, $value := pick .Values "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
{{- if $value }}
{{ $key }}: {{- toYaml $value | nindent 2 }}
{{- end }}
{{- end }}
{{- end }}

{{/* What their containers share. */}}
{{- define "recorder.container" -}}
{{- with .Values.image -}}
image: "{{ .repository }}{{ if .digest }}@{{ .digest }}{{ else }}:{{ .tag | default $.Chart.AppVersion }}{{ end }}"
imagePullPolicy: {{ .pullPolicy }}
{{- end }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]
resources: {{- toYaml .Values.resources | nindent 2 }}
env:
  {{- if ne .Values.mode "watcher" }}
  {{- include "recorder.databaseEnv" . | nindent 2 }}
  {{- end }}
  {{- with .Values.extraEnv }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- end }}

{{/*
Both take a dict from a folder to a list: a Secret's name, then its keys. An empty name mounts nothing.
Whole volumes, never subPath, so that a changed Secret reaches a running pod.
*/}}
{{- define "recorder.mounts" -}}
volumeMounts:
  {{- range $folder, $secret := . }}
  {{- if first $secret }}
  - { name: {{ $folder }}, mountPath: /etc/flyte-recorder/{{ $folder }}, readOnly: true }
  {{- end }}
  {{- end }}
{{- end }}

{{- define "recorder.volumes" -}}
volumes:
  {{- range $folder, $secret := . }}
  {{- if first $secret }}
  - name: {{ $folder }}
    secret:
      secretName: {{ first $secret | quote }}
      defaultMode: 288 # 0440
      items:
        {{- range rest $secret }}
        - { key: {{ quote . }}, path: {{ quote . }} }
        {{- end }}
  {{- end }}
  {{- end }}
{{- end }}
