{{- define "taintctl.controller" -}}
{{ .Release.Name }}-controller
{{- end }}

{{- define "taintctl.controllerLabels" -}}
{app.kubernetes.io/name: taintctl, app.kubernetes.io/instance: {{ quote .Release.Name }}, app.kubernetes.io/component: controller}
{{- end }}

{{- define "taintctl.controllerMetadata" -}}
{name: {{ include "taintctl.controller" . }}, namespace: {{ quote .Release.Namespace }}, labels: {{ include "taintctl.controllerLabels" . }}}
{{- end }}

{{- define "taintctl.managesPools" -}}
{{ if kindIs "bool" .Values.controller.managePools | ternary .Values.controller.managePools .Values.webhook.enabled }}true{{ end }}
{{- end }}

{{- define "taintctl.webhook" -}}
{{ .Release.Name }}-webhook
{{- end }}

{{- define "taintctl.webhookLabels" -}}
{app.kubernetes.io/name: taintctl, app.kubernetes.io/instance: {{ quote .Release.Name }}, app.kubernetes.io/component: webhook}
{{- end }}

{{- define "taintctl.webhookMetadata" -}}
{name: {{ include "taintctl.webhook" . }}, namespace: {{ quote .Release.Namespace }}, labels: {{ include "taintctl.webhookLabels" . }}}
{{- end }}

{{/* What the pods of both servers have in common. It takes the image, the server's values, its labels and its default spread. */}}
{{- define "taintctl.pod" -}}
priorityClassName: system-cluster-critical
imagePullSecrets: {{ toJson .image.pullSecrets }}
nodeSelector: {{ toJson .server.nodeSelector }}
tolerations: {{ toJson .server.tolerations }}
{{- if .server.hostNetwork }}
hostNetwork: true
dnsPolicy: ClusterFirstWithHostNet
{{- end }}
{{- /* OpenShift refuses a fixed user. Elsewhere the image's own applies. */}}
securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
topologySpreadConstraints:
  {{- $ownPods := dict "labelSelector" (dict "matchLabels" (fromYaml .labels)) }}
  {{- range .server.topologySpreadConstraints }}
  - {{ ternary . (merge (dict) . $ownPods) (hasKey . "labelSelector") | toJson }}
  {{- else }}
  {{- /* Not a hard rule, which would keep a replica pending while a zone is down. */}}
  {{- range .spread }}
  - {{ merge (dict "topologyKey" . "maxSkew" 1 "whenUnsatisfiable" "ScheduleAnyway") $ownPods | toJson }}
  {{- end }}
  {{- end }}
{{- end }}

{{- define "taintctl.controllerAffinity" -}}
{{- $head := dict "matchExpressions" (list (dict "key" "node-role.kubernetes.io/control-plane" "operator" "Exists")) }}
{{- $preferred := dict "preferredDuringSchedulingIgnoredDuringExecution" (list (dict "weight" 100 "preference" $head)) }}
{{- $affinity := .Values.controller.affinity | default dict | deepCopy }}
{{- $_ := set $affinity "nodeAffinity" (mergeOverwrite $preferred ($affinity.nodeAffinity | default dict)) }}
{{- /* Only another replica can evict this one from a dead node. */}}
{{- $ownPods := dict "matchLabels" (include "taintctl.controllerLabels" . | fromYaml) }}
{{- $apart := list (dict "topologyKey" "kubernetes.io/hostname" "labelSelector" $ownPods) }}
{{- $anti := $affinity.podAntiAffinity | default dict }}
{{- $required := "requiredDuringSchedulingIgnoredDuringExecution" }}
{{- set $affinity "podAntiAffinity" (set $anti $required (concat $apart (get $anti $required | default list))) | toJson }}
{{- end }}

{{/* What the containers of both servers have in common. */}}
{{- define "taintctl.container" -}}
image: {{ printf "%s:%v" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
livenessProbe: {httpGet: {path: /healthz, port: metrics}, timeoutSeconds: 5}
readinessProbe: {httpGet: {path: /readyz, port: metrics}, timeoutSeconds: 5}
securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
{{- end }}
