{{- $labels := include "taintctl.controllerLabels" . }}
{{- $controller := .Values.controller }}
{{- $metricsPort := $controller.metricsPort | default (ternary 8080 10272 (not $controller.hostNetwork)) }}
apiVersion: apps/v1
kind: Deployment
metadata: {{ include "taintctl.controllerMetadata" . }}
spec:
  replicas: {{ $controller.replicas }}
  selector: {matchLabels: {{ $labels }}}
  # A third replica might find no node of its own.
  strategy: {rollingUpdate: {maxSurge: 0, maxUnavailable: 1}}
  template:
    metadata: {labels: {{ $labels }}{{ with $controller.podAnnotations }}, annotations: {{ toJson . }}{{ end }}}
    spec:
      serviceAccountName: {{ include "taintctl.controller" . }}
      {{- include "taintctl.pod" (dict "image" .Values.image "server" $controller "labels" $labels "spread" (list "topology.kubernetes.io/zone")) | nindent 6 }}
      affinity: {{ include "taintctl.controllerAffinity" . }}
      containers:
        - name: controller
          {{- include "taintctl.container" . | nindent 10 }}
          args:
            - controller
            - --namespace={{ .Release.Namespace }}
            - --metrics-addr=:{{ $metricsPort }}
            {{- if eq $controller.mode "enforce" }}
            - --max-evictions-per-second={{ $controller.maxEvictionsPerSecond }}
            {{- if $controller.respectPdb }}
            - --respect-pdb
            - {{ print "--pdb-deadline=" $controller.pdbDeadline | quote }}
            {{- end }}
            {{- else }}
            - --observe
            {{- end }}
            {{- if include "taintctl.managesPools" . }}
            - --manage-pools
            {{- end }}
            {{- if .Values.rolls }}
            - --watch-rolls
            {{- end }}
            {{- with $controller.surviveEvery }}
            - {{ print "--survive-every=" . | quote }}
            {{- end }}
            {{- range $controller.taintOnCondition }}
            - {{ print "--taint-on-condition=" . | quote }}
            {{- end }}
            {{- range $controller.extraArgs }}
            - {{ quote . }}
            {{- end }}
          ports: [{name: metrics, containerPort: {{ $metricsPort }}}]
          resources: {{ toJson $controller.resources }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{ include "taintctl.controllerMetadata" . }}
spec:
  selector: {matchLabels: {{ $labels }}}
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
