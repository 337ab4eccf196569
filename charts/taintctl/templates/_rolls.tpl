{{/* "true" if one of the roll's args is one of these flags. It takes a roll and the flags. */}}
{{- define "taintctl.rollHas" -}}
{{- $given := list }}
{{- range .roll.args }}{{ $given = append $given (splitList "=" (toString .) | first) }}{{ end }}
{{- $found := false }}
{{- range .flags }}{{ $found = or $found (has . $given) }}{{ end }}
{{- if $found }}true{{ end }}
{{- end }}

{{- define "taintctl.rollUsesHosts" -}}
{{ include "taintctl.rollHas" (dict "roll" . "flags" (list "--reboot" "--if-reboot-required" "--exec-on-host" "--only-if-on-host")) }}
{{- end }}

{{/* The namespace of the privileged pods. Empty if no roll needs any. */}}
{{- define "taintctl.hostNamespace" -}}
{{- $needed := false }}
{{- range .Values.rolls }}{{ $needed = or $needed (include "taintctl.rollUsesHosts" .) }}{{ end }}
{{- if $needed }}{{ .Release.Name }}-host{{ end }}
{{- end }}

{{/* These take the chart's root, a roll, and its role: "roll" or "forecast". */}}
{{- define "taintctl.rollName" -}}
{{ .root.Release.Name }}-{{ .role }}-{{ .roll.name }}
{{- end }}

{{/* Without the instance, by which the PodMonitor selects. */}}
{{- define "taintctl.rollLabels" -}}
{app.kubernetes.io/name: taintctl, taintctl.dev/role: {{ .role }}, taintctl.dev/scheduled: {{ quote .roll.name }}}
{{- end }}

{{/* The rules by which a plan reads the cluster, but for nodes, pods and DaemonSets. It takes the verbs. */}}
{{- define "taintctl.planRules" -}}
{{- $verbs := toJson . -}}
- apiGroups: [""]
  resources: [services, replicationcontrollers, namespaces, limitranges, resourcequotas, persistentvolumeclaims, persistentvolumes]
  verbs: {{ $verbs }}
- {apiGroups: [""], resources: [configmaps], resourceNames: [cluster-autoscaler-status], verbs: {{ prepend . "get" | toJson }}}
- {apiGroups: [apps], resources: [deployments, replicasets, statefulsets], verbs: {{ $verbs }}}
- {apiGroups: [batch], resources: [jobs, cronjobs], verbs: {{ $verbs }}}
- {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: {{ $verbs }}}
- {apiGroups: [node.k8s.io], resources: [runtimeclasses], verbs: {{ $verbs }}}
- {apiGroups: [scheduling.k8s.io], resources: [priorityclasses], verbs: {{ $verbs }}}
- {apiGroups: [storage.k8s.io], resources: [csinodes, csidrivers], verbs: {{ $verbs }}}
- apiGroups: [admissionregistration.k8s.io]
  resources: [validatingwebhookconfigurations, mutatingwebhookconfigurations]
  verbs: {{ $verbs }}
- apiGroups: [resource.k8s.io]
  resources: [resourceslices, deviceclasses, resourceclaims, resourceclaimtemplates, devicetaintrules]
  verbs: {{ $verbs }}
- {apiGroups: [leaderworkerset.x-k8s.io], resources: [leaderworkersets], verbs: {{ $verbs }}}
- {apiGroups: [argoproj.io], resources: [rollouts], verbs: {{ $verbs }}}
- {apiGroups: [apps.kruise.io], resources: [clonesets, statefulsets, daemonsets], verbs: {{ $verbs }}}
- {apiGroups: [karpenter.sh], resources: [nodepools, provisioners], verbs: {{ $verbs }}}
- {apiGroups: [taintctl.dev], resources: [dedicatedpools], verbs: {{ $verbs }}}
{{- end }}
