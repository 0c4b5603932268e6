# docs/deployment.md explains these.

image:
  repository: "" # required: where you pushed the image that deploy/Dockerfile builds
  tag: "" # the chart's appVersion if empty
  pullPolicy: IfNotPresent
  pullSecrets: [] # names

nodes: 3
memory: 1Gi # for each node's items; a bare number is megabytes
bufferMemory: 256Mi # for each node's requests and replies in flight
threads: 2
cpu: 500m # a request; there is no limit, since a node that is throttled for long looks dead
args: [] # any other options, such as [--copies=3, --conn-limit=4096]

# The name of a Secret with the entry cluster.key. If it is empty, the chart makes a key.
existingSecret: ""

shareHosts: false # let nodes share a host, whose loss may then take every copy of an item
zones: preferred # spread nodes evenly over zones: preferred, or required
nodeSelector: {}
tolerations: []
priorityClassName: ""
podAnnotations: {}

# A volume for each node, which outlives its pod. A node that stops saves its items there.
volume:
  enabled: false
  diskTier: "" # a size, such as 100Gi: items move to this much of the volume instead of being evicted
  size: "" # as much as the other values need if empty
  storageClass: "" # the cluster's default if empty

# A gateway on every host, behind the Service NAME-gateway.
gateway:
  enabled: false
  threads: 1
  cpu: 50m
  bufferMemory: 64Mi
  args: []
  # A Secret with the entry gateway.key. If it is empty, each pod derives that from the cluster key.
  existingSecret: ""
  nodeSelector: {}
  tolerations: [{ operator: Exists }] # a client on a host without a gateway would reach none

networkPolicy:
  enabled: true
  # Each is a NetworkPolicy's `from`. An empty list lets anyone in.
  clients: [{ podSelector: {} }] # the release's namespace
  http: [] # Prometheus and the dashboard

# These need the Prometheus Operator.
monitoring:
  serviceMonitor: false
  alerts: false
  labels: {} # by which your Prometheus selects them
