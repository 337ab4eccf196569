{{- $names := list }}
{{- range $roll := .Values.rolls }}
{{- if has $roll.name $names }}{{ fail (printf "two rolls are named %s" $roll.name) }}{{ end }}
{{- $names = append $names $roll.name }}
{{- if include "taintctl.rollHas" (dict "roll" $roll "flags" (list "--scheduled" "--host-namespace" "--dry-run" "--restart")) }}
{{- fail (printf "roll %s: its args may not have --scheduled, --host-namespace, --dry-run or --restart" $roll.name) }}
{{- end }}
{{- $image := printf "%s:%v" $.Values.image.repository ($.Values.image.tag | default $.Chart.AppVersion) }}
{{- range $role, $schedule := dict "roll" $roll.schedule "forecast" $roll.forecastSchedule }}
{{- if $schedule }}
{{- $it := dict "root" $ "roll" $roll "role" $role }}
{{- $name := include "taintctl.rollName" $it }}
{{- $labels := include "taintctl.rollLabels" $it }}
{{- if gt (len $name) 52 }}{{ fail (printf "a CronJob's name may have 52 characters, and %s has more" $name) }}{{ end }}
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: {{ $name }}, namespace: {{ quote $.Release.Namespace }}, labels: {{ $labels }}}
spec:
  schedule: {{ quote $schedule }}
  timeZone: {{ $roll.timeZone | default "Etc/UTC" | quote }}
  suspend: {{ $roll.suspend | default false }}
  concurrencyPolicy: Forbid
  # A night that was missed is not made up for by day.
  startingDeadlineSeconds: 600
  jobTemplate:
    metadata: {labels: {{ $labels }}}
    spec:
      backoffLimit: 6
      # Exit 1 is a result. After any other end, the next pod carries on.
      podFailurePolicy:
        rules:
          - {action: Ignore, onPodConditions: [{type: DisruptionTarget, status: "True"}]}
          - {action: FailJob, onExitCodes: {containerName: taintctl, operator: In, values: [1]}}
      template:
        metadata:
          labels: {{ $labels }}
          annotations: {cluster-autoscaler.kubernetes.io/safe-to-evict: "false", karpenter.sh/do-not-disrupt: "true"}
        spec:
          serviceAccountName: {{ $name }}
          restartPolicy: Never
          imagePullSecrets: {{ toJson $.Values.image.pullSecrets }}
          securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
          nodeSelector: {{ merge (dict) ($roll.nodeSelector | default dict) (dict "kubernetes.io/os" "linux") | toJson }}
          tolerations:
            # On a single node, the next pod has to start under the roll's own cordon.
            - {key: node.kubernetes.io/unschedulable, operator: Exists, effect: NoSchedule}
            {{- if include "taintctl.rollHas" (dict "roll" $roll "flags" (list "--evict-daemonsets")) }}
            - {key: taintctl.dev/drained, operator: Exists}
            {{- end }}
            {{- range $roll.tolerations | default $.Values.controller.tolerations }}
            - {{ toJson . }}
            {{- end }}
          containers:
            - name: taintctl
              image: {{ quote $image }}
              args:
                - roll
                - --scheduled={{ $roll.name }}
                {{- if eq $role "forecast" }}
                - --dry-run
                {{- end }}
                {{- if include "taintctl.rollUsesHosts" $roll }}
                - --host-namespace={{ include "taintctl.hostNamespace" $ }}
                {{- if not (include "taintctl.rollHas" (dict "roll" $roll "flags" (list "--image"))) }}
                - {{ print "--image=" $image | quote }}
                {{- end }}
                {{- end }}
                {{- /* A kubelet would expand $(NAME), and make one $ of two. */}}
                {{- range $roll.args }}
                - {{ toString . | replace "$" "$$" | toJson }}
                {{- end }}
              env:
                - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
                - {name: HOME, value: /tmp}
                - {name: TZ, value: {{ $roll.timeZone | default "Etc/UTC" | quote }}}
                {{- range $roll.env }}
                - {{ toJson . }}
                {{- end }}
              resources: {{ $roll.resources | default (dict "requests" (dict "cpu" "50m" "memory" "128Mi")) | toJson }}
              securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
              volumeMounts: {{ prepend ($roll.volumeMounts | default list) (dict "name" "tmp" "mountPath" "/tmp") | toJson }}
          volumes: {{ prepend ($roll.volumes | default list) (dict "name" "tmp" "emptyDir" (dict)) | toJson }}
{{- end }}
{{- end }}
{{- end }}
