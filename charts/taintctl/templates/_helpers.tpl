{{- define "taintctl.controller" -}}
{{ .Release.Name }}-controller
{{- end }}

{{- define "taintctl.controllerLabels" -}}
{app.kubernetes.io/name: taintctl, app.kubernetes.io/instance: {{ quote .Release.Name }}, app.kubernetes.io/component: controller}
{{- end }}

{{- define "taintctl.controllerMetadata" -}}
{name: {{ include "taintctl.controller" . }}, namespace: {{ quote .Release.Namespace }}, labels: {{ include "taintctl.controllerLabels" . }}}
{{- end }}
