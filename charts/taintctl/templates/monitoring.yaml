{{- if .Values.monitoring.enabled }}
{{- $metadata := dict "name" .Release.Name "namespace" .Release.Namespace "labels" .Values.monitoring.labels | toJson }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata: {{ $metadata }}
spec:
  selector: {matchLabels: {app.kubernetes.io/name: taintctl, app.kubernetes.io/instance: {{ quote .Release.Name }}}}
  # The namespace label of a gap is the DaemonSet's.
  podMetricsEndpoints: [{port: metrics, honorLabels: true}]
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{ $metadata }}
spec:
  groups:
    - name: taintctl
      rules:
        {{- if eq .Values.controller.mode "enforce" }}
        - alert: TaintctlNoEnforcingLeader
          expr: absent(taintctl_enforcing == 1)
          for: 2m
          labels: {severity: critical}
          annotations: {summary: "Nothing evicts pods for NoExecute taints, so pods on a dead node do not fail over."}
        {{- end }}
        {{- if and .Values.webhook.enabled (not .Values.webhook.url) }}
        - alert: TaintctlWebhookDown
          expr: absent(taintctl_webhook_view_fresh == 1)
          for: 2m
          labels: {severity: critical}
          annotations: {summary: "No webhook replica is current. Pods with tolerations may be refused, and members are not steered."}
        {{- end }}
        {{- if .Values.controller.surviveEvery }}
        # A pool is often all that its pods may use, so only a zone's loss is an alert.
        - alert: TaintctlZoneLossNotSurvived
          expr: taintctl_survives{loss="zone"} == 0
          for: 1h
          labels: {severity: warning}
          annotations: {summary: "The cluster would not survive the loss of a zone. taintctl survive names the cause and a fix."}
        {{- end }}
        {{- if .Values.rolls }}
        - alert: TaintctlRollFailed
          expr: max by (roll, result) (taintctl_roll_result{result=~"failed|refused|skipped|gate"}) == 1
          for: 5m
          labels: {severity: warning}
          annotations: {summary: "A roll has ended without doing its nodes. See taintctl roll --status, and its Job's log."}
        # A soak is meant to take its time.
        - alert: TaintctlRollHeld
          expr: >-
            time() - max by (roll) (taintctl_roll_last_progress_timestamp_seconds) > {{ int .Values.monitoring.rollHeldSeconds }}
            and on (roll) taintctl_roll_result{result=~"running|paused|interrupted"} == 1
            unless on (roll) taintctl_roll_waiting{reason="soak"}
          for: 5m
          labels: {severity: warning}
          annotations: {summary: "A roll has made no progress for long. taintctl roll --status says what holds it."}
        - alert: TaintctlRollWouldNotFinish
          expr: max by (roll) (taintctl_roll_would_finish) == 0
          for: 5m
          labels: {severity: warning}
          annotations: {summary: "A scheduled roll is forecast not to finish. The log of its forecast's Job is the plan."}
        {{- end }}
        - alert: TaintctlDaemonSetGap
          expr: taintctl_daemonset_gap_nodes > 0
          for: 15m
          labels: {severity: warning}
          annotations: {summary: "A DaemonSet skips nodes because of a taint. kubectl describe daemonset names the toleration."}
{{- end }}
