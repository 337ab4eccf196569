# A Karpenter pool that does not exist yet.
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: gpu}
spec:
  template:
    spec:
      requirements:
      - {key: kubernetes.io/os, operator: In, values: [linux]}
      taints:
      - {key: nvidia.com/gpu, value: present, effect: NoSchedule}
