{{- if .Values.webhook.enabled }}
{{- $name := include "taintctl.webhook" . }}
apiVersion: v1
kind: ServiceAccount
metadata: {{ include "taintctl.webhookMetadata" . }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: {{ $name }}, labels: {{ include "taintctl.webhookLabels" . }}}
rules:
  - {apiGroups: [""], resources: [nodes, namespaces, pods], verbs: [list, watch]}
  - {apiGroups: [apps], resources: [daemonsets], verbs: [list, watch]}
  - {apiGroups: [node.k8s.io], resources: [runtimeclasses], verbs: [list, watch]}
  - {apiGroups: [taintctl.dev], resources: [dedicatedpools], verbs: [list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: {{ $name }}, labels: {{ include "taintctl.webhookLabels" . }}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects: [{kind: ServiceAccount, name: {{ $name }}, namespace: {{ quote .Release.Namespace }}}]
{{- end }}
