{{- define "recorder.migratePod" -}}
{{- $secrets := dict "database-ca" (list .Values.database.caSecret "ca.crt") -}}
metadata:
  labels:
    {{- include "recorder.identity" . | nindent 4 }}
    app.kubernetes.io/component: migrate
spec:
  {{- include "recorder.pod" . | nindent 2 }}
  automountServiceAccountToken: false
  restartPolicy: Never
  containers:
    - name: migrate
      {{- include "recorder.container" . | nindent 6 }}
      args: [migrate]
      {{- include "recorder.mounts" $secrets | nindent 6 }}
  {{- include "recorder.volumes" $secrets | nindent 2 }}
{{- end }}

{{- if .Values.migrate.enabled }}
{{- $pod := include "recorder.migratePod" . }}
# Not a hook: an index on a large table outlasts Helm's timeout, and a hook would outlive the release.
# A Job cannot be changed, so its name follows its pod.
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ include "recorder.name" . }}-migrate-{{ sha256sum $pod | trunc 8 }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "recorder.labels" . | nindent 4 }}
spec:
  template: {{- $pod | nindent 4 }}
{{- end }}
