# docs/kubernetes.md explains these.

image:
  # Where you pushed perfsnap-agent and perfsnap-collector, as in registry.example.com/tools.
  registry: ""
  # The chart's appVersion if empty.
  tag: ""
  pullPolicy: IfNotPresent
  # Names of Secrets.
  pullSecrets: []

tokens:
  # A Secret of yours, with the keys upload, read and trigger. If empty, the collector's pod makes
  # random ones in the cluster.
  existingSecret: ""

agent:
  enabled: true
  # A whole reference, in place of the one that `image` gives.
  image: ""
  # Any flags of perfsnap-agent, without their dashes. A list repeats its flag.
  #   interval: 30s
  #   pod-label: [app.kubernetes.io/version]
  #   off-cpu: true
  settings: {}
  # On Debian's and Ubuntu's kernels add SYS_ADMIN, or set kernel.perf_event_paranoid to 2.
  capabilities:
    - PERFMON
    - BPF
    - SYS_PTRACE
    - DAC_READ_SEARCH
    - SYSLOG
    - CHECKPOINT_RESTORE
    - IPC_LOCK
  seccompProfile:
    type: RuntimeDefault
  # There is no CPU limit: a throttled agent loses samples, and it limits itself with cpu-limit.
  resources:
    requests:
      cpu: 20m
      memory: 160Mi
    limits:
      memory: 512Mi
  # The memory-backed folder of perf's files. What it holds counts against the memory limit.
  recordingSize: 256Mi
  # On the node. It holds the spool and the history, so that they outlive the pod.
  stateDir: /var/lib/perfsnap/agent
  nodeSelector:
    kubernetes.io/os: linux
  # Further conditions on nodes, as in a node affinity's matchExpressions.
  nodeExpressions: []
  tolerations:
    - key: nvidia.com/gpu
      operator: Exists
    - key: amd.com/gpu
      operator: Exists
  updateStrategy:
    type: RollingUpdate
    # Ignored with the type OnDelete.
    maxUnavailable: 10%
  # How long an agent must have been recording before the roll-out goes on.
  minReadySeconds: 30
  priorityClassName: ""
  podLabels: {}
  podAnnotations: {}
  env: []
  volumes: []
  volumeMounts: []

# Each switch gives the nodes whose nodeLabel is "true" a DaemonSet of their own. Its settings and
# resources are laid over the agent's.
gpu:
  # AMD's GPUs are read without this too, through the image's ROCm SMI.
  amd:
    enabled: false
    nodeLabel: feature.node.kubernetes.io/amd-gpu
    # The node's own ROCm, such as /opt/rocm, to use in place of the image's.
    rocmPath: ""
    settings: {}
    resources: {}
  # NVIDIA's container runtime brings NVML into the pod. No GPU is claimed.
  nvidia:
    enabled: false
    nodeLabel: nvidia.com/gpu.present
    # Empty where that runtime is the nodes' default.
    runtimeClassName: nvidia
    settings: {}
    resources: {}

# Where agents send, beside this chart's collector or with collector.enabled false. tokenSecret
# names a Secret with the key token, and caSecret one with ca.crt.
backends:
  # One that runs elsewhere.
  collector: {url: "", tokenSecret: "", caSecret: ""}
  pyroscope: {url: "", tokenSecret: "", caSecret: ""}
  parca: {url: "", tokenSecret: "", caSecret: ""}
  otlp: {url: "", tokenSecret: "", caSecret: ""}

collector:
  enabled: true
  image: ""
  # Any flags of perfsnap-collector. Keep retention-size below storage.size.
  settings:
    retention-size: 10GiB
    query-memory: 256MiB
  # More than one needs ClickHouse.
  replicas: 1
  clickhouse:
    # As in http://clickhouse.databases:8123. If empty, it uses SQLite on a volume.
    url: ""
    user: ""
    # A Secret with the key password.
    passwordSecret: ""
  storage:
    # If false, profiles go with the pod.
    persistent: true
    size: 12Gi
    # The cluster's default if empty.
    className: ""
    existingClaim: ""
  # A Secret with tls.crt, tls.key and ca.crt, as cert-manager makes, for the Service's name
  # NAME.NAMESPACE.svc.
  tlsSecret: ""
  service:
    type: ClusterIP
    annotations: {}
  resources:
    requests:
      cpu: 100m
      memory: 256Mi
    limits:
      memory: 2Gi
  nodeSelector:
    kubernetes.io/os: linux
  tolerations: []
  affinity: {}
  priorityClassName: ""
  podLabels: {}
  podAnnotations: {}
  env: []
  volumes: []
  volumeMounts: []

# Runs `perfsnap doctor` with the agent's privileges before each install and upgrade.
preflight:
  enabled: false
  # Names of nodes, such as one of each pool. If empty, any one that the agent would run on.
  nodes: []
  # Fail on a warning too.
  strict: true

networkPolicy:
  enabled: true
  # Who may reach the collector, beside the agents: peers of a NetworkPolicy.
  collectorClients: []
  # Who may reach both, for /metrics. It applies with serviceMonitor.enabled.
  scrapers:
    - namespaceSelector: {}
      podSelector:
        matchLabels:
          app.kubernetes.io/name: prometheus

serviceMonitor:
  enabled: false
  interval: 30s
  # By which your Prometheus chooses its ServiceMonitors.
  labels: {}
