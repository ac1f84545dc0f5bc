{{- $watches := ne .Values.mode "service" }}
{{- $serves := ne .Values.mode "watcher" }}
{{- $scheme := ternary "HTTP" "HTTPS" (empty .Values.tls.existingSecret) }}
{{- $secrets := dict "tls" (list .Values.tls.existingSecret "tls.crt" "tls.key") }}
{{- if not .Values.auth.insecureNoAuth }}
  {{- $_ := set $secrets "tokens" (concat (list (include "recorder.tokenSecret" .) "read") (ternary (list "write") list $serves)) }}
{{- end }}
{{- if $serves }}
  {{- $_ := set $secrets "database-ca" (list .Values.database.caSecret "ca.crt") }}
{{- else }}
  {{- $_ := set $secrets "run-service-token" (list .Values.runService.tokenSecret .Values.runService.tokenKey) }}
  {{- $_ := set $secrets "run-service-ca" (list .Values.runService.caSecret "ca.crt") }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "recorder.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    rollingUpdate: { maxUnavailable: 0, maxSurge: 1 }
  selector:
    matchLabels: {{- include "recorder.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "recorder.selector" . | nindent 8 }}
        app.kubernetes.io/component: {{ .Values.mode }}
        {{- with .Values.podLabels }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      annotations:
        {{- if and $serves .Values.database.fromFlyte }}
        # Restarts the pods when the copy changes. A digest would let whoever reads pods guess at the password.
        flyte-recorder/flyte-secret-version: {{ lookup "v1" "Secret" .Release.Namespace (printf "%s-config-secret" .Values.database.fromFlyte) | dig "metadata" "resourceVersion" "" | quote }}
        flyte-recorder/flyte-config-version: {{ lookup "v1" "ConfigMap" .Release.Namespace (printf "%s-config" .Values.database.fromFlyte) | dig "metadata" "resourceVersion" "" | quote }}
        {{- end }}
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      {{- include "recorder.pod" . | nindent 6 }}
      serviceAccountName: {{ include "recorder.name" . }}
      automountServiceAccountToken: {{ $watches }}
      topologySpreadConstraints:
        {{- with .Values.topologySpreadConstraints }}
        {{- toYaml . | nindent 8 }}
        {{- else }}
        {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "recorder.selector" $ | nindent 14 }}
        {{- end }}
        {{- end }}
      containers:
        - name: recorder
          {{- include "recorder.container" . | nindent 10 }}
          args:
            - {{ ternary "serve" "watch" $serves }}
            - --host=0.0.0.0
            - --port=8090
            {{- if .Values.auth.insecureNoAuth }}
            - --insecure-no-auth
            {{- else }}
            {{- range rest $secrets.tokens }}
            - --{{ . }}-token-file=/etc/flyte-recorder/tokens/{{ . }}
            {{- end }}
            {{- end }}
            {{- if .Values.tls.existingSecret }}
            - --tls-cert-file=/etc/flyte-recorder/tls/tls.crt
            - --tls-key-file=/etc/flyte-recorder/tls/tls.key
            {{- end }}
            {{- if $watches }}
            - --namespace={{ .Values.watcher.namespace }}
            - --receipt={{ .Values.watcher.receipt }}
            - --sweep-interval={{ .Values.watcher.sweepInterval }}
            - --shards={{ .Values.watcher.shards }}
            {{- end }}
            {{- if not $serves }}
            - {{ printf "--run-service=%s" .Values.runService.url | quote }}
            - --run-service-protocol={{ .Values.runService.protocol }}
            {{- if .Values.runService.tokenSecret }}
            - --run-service-token-file=/etc/flyte-recorder/run-service-token/{{ .Values.runService.tokenKey }}
            {{- end }}
            {{- if .Values.runService.caSecret }}
            - --run-service-ca-file=/etc/flyte-recorder/run-service-ca/ca.crt
            {{- end }}
            {{- end }}
            {{- with .Values.extraArgs }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - { name: http, containerPort: 8090 }
          startupProbe:
            httpGet: { path: /healthz, port: http, scheme: {{ $scheme }} }
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 150
          # Independent of the database: a restart in an outage would drop the last snapshots of deleted TaskActions.
          livenessProbe:
            httpGet: { path: /healthz, port: http, scheme: {{ $scheme }} }
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: { path: /readyz, port: http, scheme: {{ $scheme }} }
            periodSeconds: 5
            timeoutSeconds: 3
          # Lets the Service's endpoints drop the pod before it stops listening.
          lifecycle:
            preStop:
              sleep: { seconds: 5 }
          {{- include "recorder.mounts" $secrets | nindent 10 }}
      {{- include "recorder.volumes" $secrets | nindent 6 }}
