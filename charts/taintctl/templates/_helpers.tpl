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

{{- define "taintctl.podSecurity" -}}
{runAsNonRoot: true, runAsUser: 65532, runAsGroup: 65532, seccompProfile: {type: RuntimeDefault}}
{{- end }}

{{/* What the containers of both servers have in common. */}}
{{- define "taintctl.container" -}}
image: {{ printf "%s:%v" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
livenessProbe: {httpGet: {path: /healthz, port: metrics}, timeoutSeconds: 5}
readinessProbe: {httpGet: {path: /readyz, port: metrics}, timeoutSeconds: 5}
securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
{{- end }}
