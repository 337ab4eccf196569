{{- if and .Values.webhook.enabled (not .Values.webhook.url) }}
{{- $labels := include "taintctl.webhookLabels" . }}
{{- $name := include "taintctl.webhook" . }}
{{- $webhook := .Values.webhook }}
apiVersion: apps/v1
kind: Deployment
metadata: {{ include "taintctl.webhookMetadata" . }}
spec:
  replicas: {{ $webhook.replicas }}
  selector: {matchLabels: {{ $labels }}}
  strategy: {rollingUpdate: {maxSurge: 1, maxUnavailable: 0}}
  template:
    metadata: {labels: {{ $labels }}}
    spec:
      serviceAccountName: {{ $name }}
      priorityClassName: system-cluster-critical
      imagePullSecrets: {{ toJson .Values.image.pullSecrets }}
      nodeSelector: {{ toJson $webhook.nodeSelector }}
      tolerations: {{ toJson $webhook.tolerations }}
      topologySpreadConstraints:
        {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
        - {topologyKey: {{ . }}, maxSkew: 1, whenUnsatisfiable: ScheduleAnyway, labelSelector: {matchLabels: {{ $labels }}}}
        {{- end }}
      securityContext: {{ include "taintctl.podSecurity" . }}
      volumes: [{name: tls, secret: {secretName: {{ $webhook.tlsSecret | default $name | quote }}}}]
      containers:
        - name: webhook
          {{- include "taintctl.container" . | nindent 10 }}
          args:
            - webhook
            - --listen=:10250
            - --tls-cert=/tls/tls.crt
            - --tls-key=/tls/tls.key
            - --metrics-addr=:8080
            - --shutdown-delay=5s
            {{- range $webhook.guardTaints }}
            - {{ print "--guard-taint=" . | quote }}
            {{- end }}
          # Firewalls between a managed control plane and its nodes leave the kubelet's port open.
          ports: [{name: https, containerPort: 10250}, {name: metrics, containerPort: 8080}]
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
