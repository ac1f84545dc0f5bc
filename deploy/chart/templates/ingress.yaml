{{- if .Values.ingress.enabled }}
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  {{- include "recorder.metadata" . | nindent 2 }}
  {{- with .Values.ingress.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  {{- with .Values.ingress.className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- with .Values.ingress.tls }}
  tls: {{- toYaml . | nindent 4 }}
  {{- end }}
  rules:
    - http:
        paths:
          {{- range list "ListRuns" "ListActions" "GetRunDetails" "GetActionDetails" "GetActionDataURIs" "GetActionLogContext" "WatchRunDetails" "WatchActionDetails" "WatchRuns" "WatchActions" "WatchClusterEvents" "WatchGroups" }}
          - path: /flyteidl2.workflow.RunService/{{ . }}
            pathType: {{ $.Values.ingress.pathType }}
            backend:
              service:
                name: {{ include "recorder.name" $ }}
                port: { number: {{ $.Values.service.port }} }
          {{- end }}
      {{- with .Values.ingress.host }}
      host: {{ quote . }}
      {{- end }}
{{- end }}
