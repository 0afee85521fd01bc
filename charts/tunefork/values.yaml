# The image built from the project's Dockerfile. It runs the operator, Redis, the page and every trial's sidecar.
# No other image is pulled. To use a mirror, copy this image to it and name the copy here.
image:
  # Required.
  repository: ""
  # Defaults to the chart's appVersion.
  tag: ""
  # Such as sha256:0123... It pins the image, whatever the tag.
  digest: ""
  pullPolicy: IfNotPresent

# For the chart's own Pods, as in [{name: registry}]. For the sidecar, see teams.default.podDefaults.
imagePullSecrets: []

# A Secret of your own, with `redis-password` and `key` (from which each study's credentials are derived).
# If this is empty, the operator's Pod creates one when it first starts. Upgrades and uninstalls keep it.
existingSecret: ""

# Serve only these namespaces, with a Role in each and no ClusterRole. If empty, every namespace is served.
namespaces: []

# Who may reach the operator through the API server, as in [{kind: Group, name: engineers}]. To read a study's
# results, they also need its token. If empty, every authenticated user may. On GKE that would be every Google account,
# so there only service accounts may.
resultReaders: []

crd:
  # Set false if another release, or an administrator, has applied crds/studies.yaml.
  install: true

admissionPolicy:
  # A Study makes the operator create Pods. With this policy, only users who may create Pods
  # in a namespace may create a Study there, or change its spec.
  enabled: true

teams:
  # The settings of every namespace.
  default:
    # Caps on the whole namespace, all unset by default. A trial that would exceed one waits, and its Study says why.
    # maxParallelTrials: 32
    # With maxGpus, a Study whose GPUs cannot be counted, as with a DRA claim, must state their number.
    # maxGpus: 8
    # maxStudies: 4
    # The checkpoints that the namespace's Studies hold, on claims and in buckets.
    # maxCheckpointGigabytes: 500
    # The namespace's share of the archive, including its deleted Studies. Raise it along with the archive's size.
    maxArchiveGigabytes: 5

    # Limits on each study, so that one study cannot use up the shared operator and Redis.
    # A larger budget.trials is refused. A study with another kind of budget ends at this many trials.
    maxTrialsPerStudy: 100000
    # When its log reaches this size, a study pauses its trials and fails as LogFull. It resumes if this is raised.
    maxLogMegabytes: 200
    # Studies share the operator fairly, so this cap is seldom needed. While other studies run, it delays the reports
    # above this rate. None is dropped.
    # maxReportsPerSecond: 2000

    # Added to every Pod of a study. The template's own value wins, and lists are joined.
    podDefaults:
      # Such as {kueue.x-k8s.io/queue-name: gpus}
      labels: {}
      annotations: {}
      nodeSelector: {}
      tolerations: []
      priorityClassName: ""
      # To pull the sidecar's image, as in [{name: registry}]. The Secret must be in the team's namespace.
      # The service account's pull secrets are then ignored.
      imagePullSecrets: []
      # Replaces the sidecar's requests (10m, 48Mi) and limits (1, 256Mi), as a LimitRange may require.
      # If this is empty and the template is Guaranteed, the sidecar is too, with 500m of CPU.
      sidecarResources: {}
  # Overrides for single namespaces, as in {vision: {maxGpus: 16}}.
  namespaces: {}

# For the chart's own Pods. Where the platform assigns IDs, as OpenShift does, set the three IDs to null.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  seccompProfile: {type: RuntimeDefault}

operator:
  # Logs are JSON, one object a line.
  logLevel: info
  # A running study needs memory of up to six times the size of its log.
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {cpu: "2", memory: 4Gi}
  podAnnotations: {}
  priorityClassName: ""
  nodeSelector: {}
  tolerations: []
  affinity: {}

# A page that all teams share. Each user sees and does what Kubernetes allows them.
web:
  enabled: false
  # token: users paste a Kubernetes token.
  # proxyToken: an OIDC proxy sends the user's ID token, which the API server must accept.
  # proxyHeaders: an OIDC proxy names the user, for an API server that does not accept ID tokens. See impersonate.
  signIn: token
  # With a proxy, where "Sign out" leads, such as /oauth2/sign_out.
  signOutUrl: ""
  # Only for proxyHeaders. The page may act as these users and groups, and no others. List none that administers the
  # cluster. Names that begin with "system:" are refused.
  impersonate:
    users: []
    groups: []
    # A Secret with the `password` that the proxy sends, as HTTP basic authentication.
    secretName: ""
    userHeader: X-Forwarded-Email
    groupsHeader: X-Forwarded-Groups
  # Such as /tunefork. The Ingress or proxy must pass the path on unchanged.
  pathPrefix: ""
  ingress:
    enabled: false
    host: ""
    className: ""
    # The host's certificate. If empty, the controller uses its default one.
    tlsSecretName: ""
    annotations: {}
  # The memory for replayed studies. Keep it at a third of the memory limit.
  cacheMegabytes: 1024
  resources:
    requests: {cpu: 50m, memory: 256Mi}
    limits: {cpu: "2", memory: 3Gi}
  podAnnotations: {}
  priorityClassName: ""
  nodeSelector: {}
  tolerations: []
  affinity: {}

# The archive holds the log of every study that is not running.
archive:
  # How long a deleted Study can be brought back by `tunefork restore --deleted`.
  keepDeletedDays: 30
  # The operator's own claim. It outlives `helm uninstall`. The size can be raised later if the class allows it.
  storage:
    size: 20Gi
    # Empty means the cluster's default class.
    className: ""
  # Such as s3://bucket/tunefork, to use an object store and no claim. Each install needs a prefix of its own.
  uri: ""
  # A Secret with the store's AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, and any AWS_REGION and AWS_ENDPOINT_URL.
  # If this is empty, the operator's Pod must get its credentials from the cloud.
  secretName: ""

# Redis holds the logs of the running studies.
redis:
  # Above this, Redis refuses writes and evicts nothing. Keep it well under the memory limit.
  maxMemory: 768mb
  # Fixed at install. The claim outlives `helm uninstall`. It needs three times maxMemory.
  storage:
    size: 4Gi
    # Empty means the cluster's default class.
    className: ""
  # It requests all the memory that it may use. Otherwise a full node would evict it first.
  resources:
    requests: {cpu: 50m, memory: 1Gi}
    limits: {cpu: "1", memory: 1Gi}
  podAnnotations: {}
  priorityClassName: ""
  nodeSelector: {}
  tolerations: []
  affinity: {}

# A Redis or Valkey of your own, in place of the one above. It needs existingSecret.
externalRedis:
  # Such as rediss://redis.example.com:6379/0, where rediss means TLS. Trial Pods use it too.
  url: ""
  # The operator's user, whose password is `redis-password`. Empty means Redis's default user.
  username: ""
  # The authority that signed its certificate, in PEM: --set-file externalRedis.ca=ca.crt
  ca: ""
  # perStudy: the operator creates a user for each study, which needs ACL SETUSER and ACL DELUSER.
  # shared: it creates no users, and every trial signs in as trialUsername, with the Secret's `trial-password`.
  users: perStudy
  trialUsername: ""

networkPolicy:
  # Only the operator and trial Pods reach Redis, and only trial Pods and the peers below reach the operator.
  enabled: false
  # Results are read through the API server, as in [{ipBlock: {cidr: 10.0.0.0/28}}]. If empty, any address
  # may connect. Each study's token is always checked.
  resultsFrom: []
  # Who may reach the page: your Ingress controller or proxy. If empty, any address may. Users always have to sign in.
  webFrom: []
  metricsFrom:
    - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: monitoring}}

# The operator always serves /metrics on port 9090. The first two need the Prometheus operator.
monitoring:
  serviceMonitor: {enabled: false, labels: {}}
  alertRules: {enabled: false, labels: {}}
  # A ConfigMap that Grafana's sidecar finds by its label.
  dashboard: {enabled: false, labels: {grafana_dashboard: "1"}}
