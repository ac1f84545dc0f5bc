{{- if not (or .Values.auth.existingSecret .Values.auth.insecureNoAuth) }}
{{- $name := include "recorder.tokenSecret" . }}
{{- $kept := (lookup "v1" "Secret" .Release.Namespace $name).data | default dict }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "recorder.labels" . | nindent 4 }}
data:
  {{- range list "read" "write" }}
  {{ . }}: {{ get $kept . | default (randAlphaNum 43 | b64enc) | quote }}
  {{- end }}
{{- end }}
{{- if and (ne .Values.mode "watcher") .Values.database.fromFlyte }}
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ include "recorder.name" . }}-database
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "recorder.labels" . | nindent 4 }}
data:
  url: {{ include "recorder.flyteDatabaseUrl" . | b64enc | quote }}
{{- end }}
