{{- /* A Role and its binding for one account. Without a namespace, they are the cluster's. */}}
{{- define "taintctl.grant" }}
{{- $kind := ternary "ClusterRole" "Role" (empty .namespace) }}
{{- $role := print .name (.suffix | default "") }}
{{- $metadata := dict "name" $role "labels" (dict "app.kubernetes.io/name" "taintctl" "app.kubernetes.io/instance" .root.Release.Name) }}
{{- if .namespace }}{{ $_ := set $metadata "namespace" .namespace }}{{ end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata: {{ toJson $metadata }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $role }}}
subjects: [{kind: ServiceAccount, name: {{ .name }}, namespace: {{ quote .root.Release.Namespace }}}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata: {{ toJson $metadata }}
rules:
{{- end }}

{{- with include "taintctl.hostNamespace" . }}
# Whoever may create a pod here is root on every node.
apiVersion: v1
kind: Namespace
metadata:
  name: {{ . }}
  labels:
    pod-security.kubernetes.io/enforce: privileged
    pod-security.kubernetes.io/audit: privileged
    pod-security.kubernetes.io/warn: privileged
{{- end }}

{{- if .Values.rolls }}
{{- include "taintctl.grant" (dict "root" $ "name" (include "taintctl.controller" .) "suffix" "-rolls" "namespace" "kube-system") }}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get]}
{{- end }}

{{- range $roll := .Values.rolls }}
{{- range $role, $schedule := dict "roll" $roll.schedule "forecast" $roll.forecastSchedule }}
{{- if $schedule }}
{{- $it := dict "root" $ "roll" $roll "role" $role }}
{{- $name := include "taintctl.rollName" $it }}
{{- $writes := eq $role "roll" }}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: {{ $name }}, namespace: {{ quote $.Release.Namespace }}, labels: {{ include "taintctl.rollLabels" $it }}}

{{- include "taintctl.grant" (dict "root" $ "name" $name) }}
  - {apiGroups: [""], resources: [nodes, pods], verbs: [list, watch]}
  - {apiGroups: [apps], resources: [daemonsets], verbs: [list, watch]}
  - {apiGroups: [autoscaling], resources: [horizontalpodautoscalers], verbs: [list, watch]}
  - {apiGroups: [keda.sh], resources: [scaledobjects], verbs: [list, watch]}
  {{- include "taintctl.planRules" (list "list" "watch") | nindent 2 }}
  {{- if $writes }}
  - {apiGroups: [""], resources: [nodes], verbs: [get, patch]}
  - {apiGroups: [""], resources: [nodes/status], verbs: [patch]}
  - {apiGroups: [""], resources: [pods, replicationcontrollers], verbs: [get]}
  - {apiGroups: [apps], resources: [daemonsets, deployments, replicasets, statefulsets], verbs: [get]}
  - {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
  {{- if include "taintctl.rollHas" (dict "roll" $roll "flags" (list "--disable-eviction")) }}
  - {apiGroups: [""], resources: [pods], verbs: [delete]}
  {{- end }}
  {{- if include "taintctl.rollHas" (dict "roll" $roll "flags" (list "--surge" "--no-downtime")) }}
  - {apiGroups: [""], resources: [pods], verbs: [patch]}
  - {apiGroups: [apps], resources: [deployments], verbs: [patch]}
  - {apiGroups: [autoscaling], resources: [horizontalpodautoscalers], verbs: [get, patch]}
  - {apiGroups: [keda.sh], resources: [scaledobjects], verbs: [get, patch]}
  {{- end }}
  {{- end }}
  {{- range $rule := $roll.rules }}
  {{- $reading := list }}
  {{- range list "get" "list" "watch" }}
  {{- if or (has . $rule.verbs) (has "*" $rule.verbs) }}{{ $reading = append $reading . }}{{ end }}
  {{- end }}
  {{- if or $writes $reading }}
  - {{ ternary $rule (merge (dict "verbs" $reading) $rule) $writes | toJson }}
  {{- end }}
  {{- end }}

{{- include "taintctl.grant" (dict "root" $ "name" $name "namespace" "kube-system") }}
  # A Lease's name depends on the roll's nodes, and RBAC knows no prefixes.
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: {{ ternary "[get, create, patch, delete]" "[get]" $writes }}}
{{- if $writes }}
{{- include "taintctl.grant" (dict "root" $ "name" $name "namespace" "kube-node-lease") }}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get]}
{{- include "taintctl.grant" (dict "root" $ "name" $name "namespace" "default") }}
  - {apiGroups: [""], resources: [events], verbs: [create]}
{{- if include "taintctl.rollUsesHosts" $roll }}
{{- include "taintctl.grant" (dict "root" $ "name" $name "namespace" (include "taintctl.hostNamespace" $)) }}
  - {apiGroups: [""], resources: [pods], verbs: [create, patch, delete]}
  - {apiGroups: [""], resources: [pods/log], verbs: [get]}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
