image:
  # Build it from the Containerfile, and push it where your nodes can pull it.
  repository: taintctl
  # The chart's appVersion if empty.
  tag: ""
  pullSecrets: []

controller:
  # "observe" only reports. "enforce" evicts, in place of Kubernetes' taint-eviction-controller.
  mode: observe
  # 0 is no limit.
  maxEvictionsPerSecond: 50
  # Evict through the eviction API, until a budget has held a pod for pdbDeadline.
  respectPdb: false
  pdbDeadline: 10m
  # Each is TYPE=KEY:EFFECT, such as KernelDeadlock=example.com/deadlock:NoSchedule.
  taintOnCondition: []
  # No two share a node.
  replicas: 2
  resources:
    requests: {cpu: 20m, memory: 64Mi}
    limits: {memory: 512Mi}
  nodeSelector: {}
  tolerations:
    - {key: node-role.kubernetes.io/control-plane, operator: Exists, effect: NoSchedule}
    - {key: CriticalAddonsOnly, operator: Exists}

# A PodMonitor and alerts. They need the Prometheus operator.
monitoring:
  enabled: false
  # The labels by which your Prometheus selects them.
  labels: {}
