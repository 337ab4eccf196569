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
        - alert: TaintctlDaemonSetGap
          expr: taintctl_daemonset_gap_nodes > 0
          for: 15m
          labels: {severity: warning}
          annotations: {summary: "A DaemonSet skips nodes because of a taint. kubectl describe daemonset names the toleration."}
{{- end }}
