{{- if .Values.serviceMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "recorder.metadata" . | nindent 2 }}
    {{- with .Values.serviceMonitor.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  # Every release is the job "flyte-recorder", whatever its name.
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels: {{- include "recorder.identity" . | nindent 6 }}
  endpoints:
    - port: http
      path: /metrics
      interval: {{ .Values.serviceMonitor.interval }}
      scheme: {{ ternary "http" "https" (empty .Values.tls.existingSecret) }}
      {{- with .Values.serviceMonitor.tlsConfig }}
      tlsConfig: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- if not .Values.auth.insecureNoAuth }}
      authorization:
        credentials: { name: {{ include "recorder.tokenSecret" . | quote }}, key: read }
      {{- end }}
{{- end }}
