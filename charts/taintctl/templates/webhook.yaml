{{- if and .Values.webhook.enabled (not .Values.webhook.url) }}
{{- $labels := include "taintctl.webhookLabels" . }}
{{- $name := include "taintctl.webhook" . }}
{{- $webhook := .Values.webhook }}
{{- /* Firewalls between a managed control plane and its nodes leave the kubelet's port open. */}}
{{- $port := $webhook.port | default (ternary 10250 10270 (not $webhook.hostNetwork)) | int }}
{{- if and $webhook.hostNetwork (eq $port 10250) }}{{ fail "with webhook.hostNetwork, port 10250 is the kubelet's; choose another webhook.port" }}{{ end }}
{{- $metricsPort := $webhook.metricsPort | default (ternary 8080 10271 (not $webhook.hostNetwork)) }}
apiVersion: apps/v1
kind: Deployment
metadata: {{ include "taintctl.webhookMetadata" . }}
spec:
  replicas: {{ $webhook.replicas }}
  selector: {matchLabels: {{ $labels }}}
  {{- if $webhook.hostNetwork }}
  # A further replica might find no node with the ports free.
  strategy: {rollingUpdate: {maxSurge: 0, maxUnavailable: 1}}
  {{- else }}
  strategy: {rollingUpdate: {maxSurge: 1, maxUnavailable: 0}}
  {{- end }}
  template:
    metadata: {labels: {{ $labels }}{{ with $webhook.podAnnotations }}, annotations: {{ toJson . }}{{ end }}}
    spec:
      serviceAccountName: {{ $name }}
      {{- include "taintctl.pod" (dict "image" .Values.image "server" $webhook "labels" $labels "spread" (list "kubernetes.io/hostname" "topology.kubernetes.io/zone")) | nindent 6 }}
      {{- with $webhook.affinity }}
      affinity: {{ toJson . }}
      {{- end }}
      volumes: [{name: tls, secret: {secretName: {{ $webhook.tlsSecret | default $name | quote }}}}]
      containers:
        - name: webhook
          {{- include "taintctl.container" . | nindent 10 }}
          args:
            - webhook
            - --listen=:{{ $port }}
            - --tls-cert=/tls/tls.crt
            - --tls-key=/tls/tls.key
            - --metrics-addr=:{{ $metricsPort }}
            - --shutdown-delay=5s
            {{- range $webhook.guardTaints }}
            - {{ print "--guard-taint=" . | quote }}
            {{- end }}
            {{- range $webhook.extraArgs }}
            - {{ quote . }}
            {{- end }}
          ports: [{name: https, containerPort: {{ $port }}}, {name: metrics, containerPort: {{ $metricsPort }}}]
          volumeMounts: [{name: tls, mountPath: /tls, readOnly: true}]
          resources: {{ toJson $webhook.resources }}
---
apiVersion: v1
kind: Service
metadata: {{ include "taintctl.webhookMetadata" . }}
spec:
  selector: {{ $labels }}
  ports: [{name: https, port: 443, targetPort: https}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{ include "taintctl.webhookMetadata" . }}
spec:
  selector: {matchLabels: {{ $labels }}}
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
{{- end }}
