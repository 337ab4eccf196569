{{- $name := include "taintctl.controller" . }}
{{- $enforces := eq .Values.controller.mode "enforce" }}
apiVersion: v1
kind: ServiceAccount
metadata: {{ include "taintctl.controllerMetadata" . }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: {{ $name }}, labels: {{ include "taintctl.controllerLabels" . }}}
rules:
  - {apiGroups: [""], resources: [nodes, pods], verbs: [list, watch]}
  - {apiGroups: [apps], resources: [daemonsets], verbs: [list, watch]}
  - {apiGroups: [""], resources: [events], verbs: [create]}
  {{- if include "taintctl.managesPools" . }}
  - {apiGroups: [""], resources: [namespaces], verbs: [list, watch]}
  - {apiGroups: [taintctl.dev], resources: [dedicatedpools], verbs: [list, watch]}
  - {apiGroups: [taintctl.dev], resources: [dedicatedpools/status], verbs: [patch]}
  {{- end }}
  {{- if .Values.controller.surviveEvery }}
  {{- include "taintctl.planRules" (list "list") | nindent 2 }}
  {{- end }}
  {{- if or $enforces .Values.controller.taintOnCondition (include "taintctl.managesPools" .) }}
  - {apiGroups: [""], resources: [nodes], verbs: [get, patch]}
  {{- end }}
  {{- if $enforces }}
  - {apiGroups: [""], resources: [pods], verbs: [delete]}
  - {apiGroups: [""], resources: [pods/status], verbs: [patch]}
  {{- if .Values.controller.respectPdb }}
  - {apiGroups: [""], resources: [pods], verbs: [get]}
  - {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
  {{- end }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: {{ $name }}, labels: {{ include "taintctl.controllerLabels" . }}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects: [{kind: ServiceAccount, name: {{ $name }}, namespace: {{ quote .Release.Namespace }}}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{ include "taintctl.controllerMetadata" . }}
rules:
  # RBAC cannot limit create to a name.
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [taintctl, taintctl-observer], verbs: [get, patch]}
  {{- if .Values.rolls }}
  - {apiGroups: [batch], resources: [jobs], verbs: [list]}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{ include "taintctl.controllerMetadata" . }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects: [{kind: ServiceAccount, name: {{ $name }}, namespace: {{ quote .Release.Namespace }}}]
