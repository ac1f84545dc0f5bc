# beside:  the watcher and the run service in one process, on the database of a stock Flyte.
# service: the run service alone. See values-service.yaml.
# watcher: the watcher alone. See values-watcher.yaml.
mode: beside

image:
  # Required. No image is published: build the Dockerfile and push it to a registry of your own.
  repository: ""
  # Default: the chart's appVersion. A digest wins over a tag.
  tag: ""
  digest: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

replicas: 2

# Give fromFlyte or existingSecret. The chart never uses the embedded database.
database:
  # The name of a flyte-binary Deployment in this release's namespace. Each install and upgrade copies the address and
  # password from its ConfigMap and Secret. This needs the cluster, so `helm template` and Argo CD cannot use it.
  fromFlyte: ""
  # A Secret that holds postgres://user:password@host:5432/name under urlKey.
  existingSecret: ""
  urlKey: url
  # With a host, the Secret holds only the password, under passwordKey. These are the names in Flyte's own values.
  host: ""
  port: 5432
  dbname: flyte
  username: postgres
  options: ""
  passwordKey: password
  # A Secret with the server's CA under ca.crt. It makes sslmode=verify-full the default.
  caSecret: ""

watcher:
  # Where Flyte keeps its TaskActions: flyte-core-components.actions.kubernetes.namespace in its values.
  namespace: flyte
  # own, none (never writes to the cluster), or flyte (only where Flyte's watcher does not run).
  receipt: own
  sweepInterval: 5m
  shards: 8

# Refuses to delete a finished TaskAction that has no receipt. Needs watcher.receipt=own.
guard:
  enabled: true

# Where the watcher alone reports.
runService:
  url: ""
  # connect, or rpc for @effect/rpc.
  protocol: connect
  # A Secret with the run service's write token. A stock Flyte needs none.
  tokenSecret: ""
  tokenKey: write
  # A Secret with the run service's CA under ca.crt.
  caSecret: ""

auth:
  # A Secret with bearer tokens under `read` and `write`; the watcher alone needs only `read`. Without it, tokens are
  # generated at install and kept across upgrades. `helm template` and Argo CD would make new ones each time.
  existingSecret: ""
  # No tokens: whoever the NetworkPolicy admits may read and write.
  insecureNoAuth: false

tls:
  # A kubernetes.io/tls Secret. With it, the port refuses plain text.
  existingSecret: ""

service:
  type: ClusterIP
  port: 8090
  annotations: {}

# Routes Flyte's read RPCs on Flyte's host to the recorder. Every other path stays Flyte's.
ingress:
  enabled: false
  host: ""
  className: ""
  pathType: ImplementationSpecific
  annotations: {}
  tls: []
  # Flyte's clients do not have the read token. Set this if your ingress puts it in the Authorization header.
  suppliesToken: false

networkPolicy:
  enabled: true
  # The peers that may connect, such as Prometheus or the ingress controller. Probes and port-forward need no entry.
  from: []
  # Egress rules. With none, egress is not limited. Allow DNS, the API server, and Postgres or the run service.
  egress: []

serviceMonitor:
  enabled: false
  labels: {}
  interval: 30s
  tlsConfig: {}

# A Job that builds the indexes for fast lists, without blocking writes. The recorder never builds them on Flyte's
# tables by itself.
migrate:
  enabled: false

podDisruptionBudget:
  enabled: true
  maxUnavailable: 1

resources:
  requests:
    cpu: 100m
    memory: 256Mi
  limits:
    memory: 1Gi

podSecurityContext:
  runAsNonRoot: true
  runAsUser: 1000
  runAsGroup: 1000
  fsGroup: 1000
  seccompProfile:
    type: RuntimeDefault

# Default: spread over nodes and zones where possible.
topologySpreadConstraints: []
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""
podLabels: {}
podAnnotations: {}
extraArgs: []
extraEnv: []
