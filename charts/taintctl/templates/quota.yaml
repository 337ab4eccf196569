{{- /* GKE admits a critical pod only where a quota covers its class. It limits nothing, as others may share the namespace. */}}
apiVersion: v1
kind: ResourceQuota
metadata:
  name: {{ .Release.Name }}-critical-pods
  namespace: {{ quote .Release.Namespace }}
  labels: {app.kubernetes.io/name: taintctl, app.kubernetes.io/instance: {{ quote .Release.Name }}}
spec:
  hard: {pods: 1M}
  scopeSelector:
    matchExpressions: [{scopeName: PriorityClass, operator: In, values: [system-cluster-critical]}]
