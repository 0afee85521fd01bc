# The image built from the project's Dockerfile. It runs the operator, Redis and every trial's sidecar, and nothing
# else is pulled, so for a mirror copy this one image and name it here.
image:
  # Required.
  repository: ""
  # Defaults to the chart's appVersion.
  tag: ""
  # Such as sha256:0123... It pins the image, whatever the tag.
  digest: ""
  pullPolicy: IfNotPresent

# For the operator and Redis, as in [{name: registry}]. For the sidecar, see teams.default.podDefaults.
imagePullSecrets: []

# A Secret of your own, with `redis-password` and `key` (from which each study's credentials are derived).
# Left empty, the operator's Pod makes one when it first starts, and no upgrade or uninstall touches it.
existingSecret: ""

# Serve only these namespaces, with a Role in each and no ClusterRole. Empty, every namespace is served.
namespaces: []

crd:
  # Set false if another release, or an administrator, has applied crds/studies.yaml.
  install: true

admissionPolicy:
  # A Study makes the operator create Pods. This refuses to create one, or change its spec,
  # for anyone who may not create Pods in that namespace themselves.
  enabled: true

teams:
  # What each namespace gets.
  default:
    # Caps on the whole namespace. What is over one waits, and its Study says why. There are none unless set.
    # maxParallelTrials: 32
    # With maxGpus, a Study whose GPUs cannot be counted, as with a DRA claim, must state their number.
    # maxGpus: 8
    # maxStudies: 4

    # Limits on each study, which keep one from using up what all share.
    # A larger budget.trials is refused. A study with another kind of budget ends at this many trials.
    maxTrialsPerStudy: 100000
    # At this size a study pauses its trials and fails as LogFull. It goes on if this is raised.
    maxLogMegabytes: 200
    # While other studies run, faster reports wait. None is dropped.
    maxReportsPerSecond: 2000

    # Added to every Pod of a study. The template's own value wins, and lists are joined.
    podDefaults:
      # Such as {kueue.x-k8s.io/queue-name: gpus}
      labels: {}
      annotations: {}
      nodeSelector: {}
      tolerations: []
      priorityClassName: ""
      # To pull the sidecar's image, as in [{name: registry}]. The Secret must be in the team's namespace.
      # Kubernetes gives a Pod that has any of these none of its service account's.
      imagePullSecrets: []
      # Replaces the sidecar's requests (10m, 48Mi) and limits (1, 128Mi), as a LimitRange may require.
      sidecarResources: {}
  # Changes for single namespaces, as in {vision: {maxGpus: 16}}.
  namespaces: {}

# For the operator and Redis. Where the platform assigns IDs, as OpenShift does, set the three to null.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  seccompProfile: {type: RuntimeDefault}

operator:
  # Logs are JSON, one object a line.
  logLevel: info
  # A running study takes up to six times the size of its log.
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {cpu: "2", memory: 4Gi}
  podAnnotations: {}
  priorityClassName: ""
  nodeSelector: {}
  tolerations: []
  affinity: {}

# Redis holds every study's log, which is the only record of its trials.
redis:
  # Past this, Redis refuses writes and evicts nothing. Keep it well under the memory limit.
  maxMemory: 768mb
  # Fixed at install. The claim outlives `helm uninstall`. It needs three times maxMemory.
  storage:
    size: 4Gi
    # Empty means the cluster's default class.
    className: ""
  resources:
    requests: {cpu: 50m, memory: 128Mi}
    limits: {cpu: "1", memory: 1Gi}
  podAnnotations: {}
  priorityClassName: ""
  nodeSelector: {}
  tolerations: []
  affinity: {}

# A Redis or Valkey of your own, in place of the one above. It needs existingSecret.
externalRedis:
  # Such as rediss://redis.example.com:6379/0, where the second s asks for TLS. Trial Pods use it too.
  url: ""
  # The operator's user, whose password is `redis-password`. Empty means Redis's default user.
  username: ""
  # The authority that signed its certificate, in PEM: --set-file externalRedis.ca=ca.crt
  ca: ""
  # perStudy: the operator makes a user for each study, which needs ACL SETUSER and ACL DELUSER.
  # shared: it makes none, and every trial signs in as trialUsername, with the Secret's `trial-password`.
  users: perStudy
  trialUsername: ""

networkPolicy:
  # Only the operator and trial Pods reach Redis, and only the peers below reach the operator.
  enabled: false
  # Results are read through the API server, as in [{ipBlock: {cidr: 10.0.0.0/28}}]. Empty allows anyone to ask,
  # and each study's token is checked either way.
  resultsFrom: []
  metricsFrom:
    - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: monitoring}}

# The operator always serves /metrics on port 9090. The first two need the Prometheus operator.
monitoring:
  serviceMonitor: {enabled: false, labels: {}}
  alertRules: {enabled: false, labels: {}}
  # A ConfigMap that Grafana's sidecar finds by its label.
  dashboard: {enabled: false, labels: {grafana_dashboard: "1"}}
