# A small shop: two general nodes, and a spot pool that was added later.
apiVersion: v1
kind: Node
metadata:
  name: worker-1
  labels:
    kubernetes.io/hostname: worker-1
    kubernetes.io/os: linux
    topology.kubernetes.io/zone: zone-a
    agentpool: general
status:
  allocatable: {cpu: "4", memory: 16Gi, pods: "110"}
  conditions: [{type: Ready, status: "True"}]
---
apiVersion: v1
kind: Node
metadata:
  name: worker-2
  labels:
    kubernetes.io/hostname: worker-2
    kubernetes.io/os: linux
    topology.kubernetes.io/zone: zone-b
    agentpool: general
status:
  allocatable: {cpu: "4", memory: 16Gi, pods: "110"}
  conditions: [{type: Ready, status: "True"}]
---
apiVersion: v1
kind: Node
metadata:
  name: spot-1
  labels:
    kubernetes.io/hostname: spot-1
    kubernetes.io/os: linux
    topology.kubernetes.io/zone: zone-a
    agentpool: spot
    kubernetes.azure.com/scalesetpriority: spot
spec:
  taints:
  - {key: kubernetes.azure.com/scalesetpriority, value: spot, effect: NoSchedule}
status:
  allocatable: {cpu: "4", memory: 16Gi, pods: "110"}
  conditions: [{type: Ready, status: "True"}]
---
apiVersion: v1
kind: Node
metadata:
  name: spot-2
  labels:
    kubernetes.io/hostname: spot-2
    kubernetes.io/os: linux
    topology.kubernetes.io/zone: zone-b
    agentpool: spot
    kubernetes.azure.com/scalesetpriority: spot
spec:
  taints:
  - {key: kubernetes.azure.com/scalesetpriority, value: spot, effect: NoSchedule}
status:
  allocatable: {cpu: "4", memory: 16Gi, pods: "110"}
  conditions: [{type: Ready, status: "True"}]
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: log-agent, namespace: logging}
spec:
  selector: {matchLabels: {app: log-agent}}
  template:
    metadata: {labels: {app: log-agent}}
    spec:
      tolerations:
      - {key: CriticalAddonsOnly, operator: Exists}
      containers:
      - {name: main, image: "example.com/log-agent:1", resources: {requests: {cpu: 100m}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: checkout, namespace: shop}
spec:
  replicas: 3
  selector: {matchLabels: {app: checkout}}
  template:
    metadata: {labels: {app: checkout}}
    spec:
      containers:
      - {name: main, image: "example.com/checkout:1", resources: {requests: {cpu: 500m}}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: checkout, namespace: shop}
spec:
  minAvailable: 2
  selector: {matchLabels: {app: checkout}}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: orders-db, namespace: shop}
spec:
  replicas: 2
  selector: {matchLabels: {app: orders-db}}
  template:
    metadata: {labels: {app: orders-db}}
    spec:
      tolerations:
      - {key: repair, operator: Exists, effect: NoExecute, tolerationSeconds: 120}
      containers:
      - {name: main, image: "example.com/orders-db:1", resources: {requests: {cpu: "2"}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: thumbnails, namespace: media}
spec:
  replicas: 2
  selector: {matchLabels: {app: thumbnails}}
  template:
    metadata: {labels: {app: thumbnails}}
    spec:
      nodeSelector: {agentpool: spot}
      tolerations:
      - {key: kubernetes.azure.com/scalesetpriority, value: spot, effect: NoSchedule}
      containers:
      - {name: main, image: "example.com/thumbnails:1", resources: {requests: {cpu: "1"}}}
---
apiVersion: v1
kind: Pod
metadata:
  name: log-agent-7kq2x
  namespace: logging
  labels: {app: log-agent}
  ownerReferences: [{apiVersion: apps/v1, kind: DaemonSet, name: log-agent, controller: true}]
spec:
  nodeName: worker-1
  tolerations:
  - {key: CriticalAddonsOnly, operator: Exists}
  containers:
  - {name: main, image: "example.com/log-agent:1", resources: {requests: {cpu: 100m}}}
status: {phase: Running, conditions: [{type: Ready, status: "True"}]}
---
apiVersion: v1
kind: Pod
metadata:
  name: log-agent-m4zpd
  namespace: logging
  labels: {app: log-agent}
  ownerReferences: [{apiVersion: apps/v1, kind: DaemonSet, name: log-agent, controller: true}]
spec:
  nodeName: worker-2
  tolerations:
  - {key: CriticalAddonsOnly, operator: Exists}
  containers:
  - {name: main, image: "example.com/log-agent:1", resources: {requests: {cpu: 100m}}}
status: {phase: Running, conditions: [{type: Ready, status: "True"}]}
---
apiVersion: v1
kind: Pod
metadata:
  name: checkout-6d5f9c-b8wlt
  namespace: shop
  labels: {app: checkout, pod-template-hash: 6d5f9c}
  ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: checkout-6d5f9c, controller: true}]
spec:
  nodeName: worker-1
  containers:
  - {name: main, image: "example.com/checkout:1", resources: {requests: {cpu: 500m}}}
status: {phase: Running, conditions: [{type: Ready, status: "True"}]}
---
apiVersion: v1
kind: Pod
metadata:
  name: checkout-6d5f9c-h2rvn
  namespace: shop
  labels: {app: checkout, pod-template-hash: 6d5f9c}
  ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: checkout-6d5f9c, controller: true}]
spec:
  nodeName: worker-1
  containers:
  - {name: main, image: "example.com/checkout:1", resources: {requests: {cpu: 500m}}}
status: {phase: Running, conditions: [{type: Ready, status: "True"}]}
---
apiVersion: v1
kind: Pod
metadata:
  name: checkout-6d5f9c-x9jcs
  namespace: shop
  labels: {app: checkout, pod-template-hash: 6d5f9c}
  ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: checkout-6d5f9c, controller: true}]
spec:
  nodeName: worker-2
  containers:
  - {name: main, image: "example.com/checkout:1", resources: {requests: {cpu: 500m}}}
status: {phase: Running, conditions: [{type: Ready, status: "True"}]}
---
apiVersion: v1
kind: Pod
metadata:
  name: orders-db-0
  namespace: shop
  labels: {app: orders-db}
  ownerReferences: [{apiVersion: apps/v1, kind: StatefulSet, name: orders-db, controller: true}]
spec:
  nodeName: worker-1
  tolerations:
  - {key: repair, operator: Exists, effect: NoExecute, tolerationSeconds: 120}
  containers:
  - {name: main, image: "example.com/orders-db:1", resources: {requests: {cpu: "2"}}}
status: {phase: Running, conditions: [{type: Ready, status: "True"}]}
---
apiVersion: v1
kind: Pod
metadata:
  name: orders-db-1
  namespace: shop
  labels: {app: orders-db}
  ownerReferences: [{apiVersion: apps/v1, kind: StatefulSet, name: orders-db, controller: true}]
spec:
  nodeName: worker-2
  tolerations:
  - {key: repair, operator: Exists, effect: NoExecute, tolerationSeconds: 120}
  containers:
  - {name: main, image: "example.com/orders-db:1", resources: {requests: {cpu: "2"}}}
status: {phase: Running, conditions: [{type: Ready, status: "True"}]}
---
apiVersion: v1
kind: Pod
metadata:
  name: thumbnails-c7b44d-5tnfg
  namespace: media
  labels: {app: thumbnails, pod-template-hash: c7b44d}
  ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: thumbnails-c7b44d, controller: true}]
spec:
  nodeName: spot-1
  nodeSelector: {agentpool: spot}
  tolerations:
  - {key: kubernetes.azure.com/scalesetpriority, value: spot, effect: NoSchedule}
  containers:
  - {name: main, image: "example.com/thumbnails:1", resources: {requests: {cpu: "1"}}}
status: {phase: Running, conditions: [{type: Ready, status: "True"}]}
---
apiVersion: v1
kind: Pod
metadata:
  name: thumbnails-c7b44d-qv6dk
  namespace: media
  labels: {app: thumbnails, pod-template-hash: c7b44d}
  ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: thumbnails-c7b44d, controller: true}]
spec:
  nodeName: spot-2
  nodeSelector: {agentpool: spot}
  tolerations:
  - {key: kubernetes.azure.com/scalesetpriority, value: spot, effect: NoSchedule}
  containers:
  - {name: main, image: "example.com/thumbnails:1", resources: {requests: {cpu: "1"}}}
status: {phase: Running, conditions: [{type: Ready, status: "True"}]}
---
apiVersion: v1
kind: Pod
metadata:
  name: price-import
  namespace: shop
  labels: {app: price-import}
spec:
  nodeName: worker-1
  containers:
  - {name: main, image: "example.com/price-import:1", resources: {requests: {cpu: 250m}}}
status: {phase: Running, conditions: [{type: Ready, status: "True"}]}
