apiVersion: v1
kind: ServiceAccount
metadata: {{- include "recorder.metadata" . | nindent 2 }}
{{- if ne .Values.mode "service" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ include "recorder.globalName" . }}
  namespace: {{ .Values.watcher.namespace | quote }}
  labels: {{- include "recorder.labels" . | nindent 4 }}
rules:
  - apiGroups: [flyte.org]
    resources: [taskactions]
    verbs: [get, list, watch{{ if ne .Values.watcher.receipt "none" }}, patch{{ end }}]
  # The namespace's UID tells this cluster's rows from another's. A Role can grant the read of its own namespace.
  - apiGroups: [""]
    resources: [namespaces]
    resourceNames: [{{ .Values.watcher.namespace | quote }}]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ include "recorder.globalName" . }}
  namespace: {{ .Values.watcher.namespace | quote }}
  labels: {{- include "recorder.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: {{ include "recorder.globalName" . }}
subjects:
  - kind: ServiceAccount
    name: {{ include "recorder.name" . }}
    namespace: {{ .Release.Namespace | quote }}
{{- end }}
