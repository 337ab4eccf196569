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
  # Taint the nodes of DedicatedPools, and write their status. null follows webhook.enabled.
  managePools: null
  # How often to simulate the loss of each zone and pool, such as 15m. It lets the controller list what `plan` reads.
  surviveEvery: ""
  # No two share a node.
  replicas: 2
  resources:
    requests: {cpu: 20m, memory: 64Mi}
    limits: {memory: 512Mi}
  nodeSelector: {}
  tolerations:
    - {key: node-role.kubernetes.io/control-plane, operator: Exists, effect: NoSchedule}
    - {key: CriticalAddonsOnly, operator: Exists}
  # The rule that keeps the replicas apart is added to it.
  affinity: {}
  # In place of the spread over zones. One without a labelSelector counts the controller's pods.
  topologySpreadConstraints: []
  podAnnotations: {}
  extraArgs: []
  hostNetwork: false
  # null is 8080, or 10272 with hostNetwork.
  metricsPort: null

webhook:
  # Enforce DedicatedPools at admission.
  enabled: false
  # Only pods and workloads in these namespaces are steered, refused or warned of. Empty is all.
  namespaceSelector: {}
  # While the webhook is down, "Fail" refuses the pods that could enter a pool, and "Ignore" lets them in.
  failurePolicy: Fail
  # Pods here start even while the webhook is down, as do those in kube-system and in the release's namespace.
  exemptNamespaces: []
  # Taints with these keys hold against nodeName and Bindings, as those of pools do.
  guardTaints: []
  # How long the API server waits for an answer. Two such waits must fit in a kubelet's 10 s.
  timeoutSeconds: 3
  # For a webhook outside the cluster: https://HOST:PORT. The chart then runs none.
  url: ""
  # A kubernetes.io/tls Secret of your own, for the name RELEASE-webhook.NAMESPACE.svc.
  tlsSecret: ""
  # The authority behind url or tlsSecret, as PEM. Give it with --set-file.
  caBundle: ""
  # Have cert-manager issue and renew the certificate. With none of the three, Helm makes one for ten years.
  certManager: false
  replicas: 2
  resources:
    requests: {cpu: 20m, memory: 64Mi}
    limits: {memory: 512Mi}
  nodeSelector: {}
  tolerations:
    - {key: node-role.kubernetes.io/control-plane, operator: Exists, effect: NoSchedule}
    - {key: CriticalAddonsOnly, operator: Exists}
  affinity: {}
  # In place of the spread over nodes and zones. One without a labelSelector counts the webhook's pods.
  topologySpreadConstraints: []
  podAnnotations: {}
  extraArgs: []
  # For an API server that cannot reach the pod network.
  hostNetwork: false
  # null is 10250, or 10270 with hostNetwork.
  port: null
  # null is 8080, or 10271 with hostNetwork.
  metricsPort: null

# Each is a CronJob that runs `taintctl roll ARGS`. A roll with --reboot or any other flag for the host is root on every node.
#   - name: weekly
#     schedule: "0 2 * * 6"
#     timeZone: Europe/Berlin
#     args: [--all, --reboot, --if-reboot-required, --between, "02:00-06:00"]
#     # A second CronJob, which only reads, and fails if the roll would not finish.
#     forecastSchedule: "0 9 * * 5"
# A roll may also have suspend, further RBAC rules for its gates and hooks, and its pod's env, volumes, volumeMounts,
# resources, nodeSelector and tolerations. The last are the controller's unless given.
rolls: []

# A PodMonitor and alerts. They need the Prometheus operator.
monitoring:
  enabled: false
  # The labels by which your Prometheus selects them.
  labels: {}
  # A roll that has made no progress for this long is an alert.
  rollHeldSeconds: 7200
