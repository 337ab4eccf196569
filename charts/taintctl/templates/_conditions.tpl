{{/* The CEL by which the API server decides, without the webhook, what it must ask about and what may pass unasked. */}}

{{/* Whether toleration t could match a pool's taint. */}}
{{- define "taintctl.cel.couldMatchPool" -}}
(t.?effect.orValue('') in ['', 'NoSchedule'] && !t.?key.orValue('').startsWith('node.kubernetes.io/'))
{{- end }}

{{/* The same, unless it is one that Kubernetes adds. */}}
{{- define "taintctl.cel.couldOpenPool" -}}
({{ include "taintctl.cel.couldMatchPool" . }} &&
 !(t.?key.orValue('').contains('/') && t.?operator.orValue('') == 'Exists' && t.?effect.orValue('') == 'NoSchedule' &&
   (object.spec.containers + object.spec.?initContainers.orValue([])).exists(c, t.key in c.?resources.?requests.orValue({}))))
{{- end }}

{{- define "taintctl.cel.isDaemonPod" -}}
object.metadata.?ownerReferences.orValue([]).exists(o, o.kind == 'DaemonSet' && o.?controller.orValue(false))
{{- end }}

{{/*
Whether a pod must wait for the webhook. Anybody can write an owner reference or a mirror pod's annotation, so the
DaemonSet controller is known by its rights and a kubelet by its name.
*/}}
{{- define "taintctl.cel.needsVerdict" -}}
!(request.namespace in {{ concat (list "kube-system" .Release.Namespace) .Values.webhook.exemptNamespaces | toJson }}) &&
(request.operation == 'CREATE'
  ? object.spec.?nodeName.orValue('') != '' || object.spec.?tolerations.orValue([]).exists(t, {{ include "taintctl.cel.couldOpenPool" . }})
  : object.spec.?tolerations.orValue([]).exists(t, !(t in oldObject.spec.?tolerations.orValue([])) && {{ include "taintctl.cel.couldOpenPool" . }})) &&
request.userInfo.username != 'system:node:' + object.spec.?nodeName.orValue('') &&
!({{ include "taintctl.cel.isDaemonPod" . }} &&
  authorizer.group('apps').resource('daemonsets').subresource('status').check('update').allowed())
{{- end }}

{{/* Whether validation could have anything to say of a pod. Only one without a controller gets advice on its tolerations. */}}
{{- define "taintctl.cel.isUnusualPod" -}}
(request.operation == 'CREATE'
  ? object.spec.?nodeName.orValue('') != '' || {{ include "taintctl.cel.isDaemonPod" . }} ||
    object.spec.?tolerations.orValue([]).exists(t, !t.?key.orValue('').startsWith('node.kubernetes.io/') &&
      ({{ include "taintctl.cel.couldMatchPool" . }} ||
       !object.metadata.?ownerReferences.orValue([]).exists(o, o.?controller.orValue(false))))
  : object.spec.?tolerations.orValue([]).exists(t, !(t in oldObject.spec.?tolerations.orValue([])) && {{ include "taintctl.cel.couldMatchPool" . }}))
{{- end }}

{{- define "taintctl.cel.changes" -}}
object.{{ . }} != oldObject.{{ . }}
{{- end }}
