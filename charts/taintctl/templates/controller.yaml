{{- $labels := include "taintctl.controllerLabels" . }}
{{- $controller := .Values.controller }}
apiVersion: apps/v1
kind: Deployment
metadata: {{ include "taintctl.controllerMetadata" . }}
spec:
  replicas: {{ $controller.replicas }}
  selector: {matchLabels: {{ $labels }}}
  # A third replica might find no node of its own.
  strategy: {rollingUpdate: {maxSurge: 0, maxUnavailable: 1}}
  template:
    metadata: {labels: {{ $labels }}}
    spec:
      serviceAccountName: {{ include "taintctl.controller" . }}
      priorityClassName: system-cluster-critical
      imagePullSecrets: {{ toJson .Values.image.pullSecrets }}
      nodeSelector: {{ toJson $controller.nodeSelector }}
      tolerations: {{ toJson $controller.tolerations }}
      affinity:
        # Only another replica can evict this one from a dead node.
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - {topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {{ $labels }}}}
        nodeAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              preference: {matchExpressions: [{key: node-role.kubernetes.io/control-plane, operator: Exists}]}
      topologySpreadConstraints:
        # Not a hard rule, which would keep a replica pending while a zone is down.
        - {topologyKey: topology.kubernetes.io/zone, maxSkew: 1, whenUnsatisfiable: ScheduleAnyway, labelSelector: {matchLabels: {{ $labels }}}}
      securityContext: {{ include "taintctl.podSecurity" . }}
      containers:
        - name: controller
          {{- include "taintctl.container" . | nindent 10 }}
          args:
            - controller
            - --namespace={{ .Release.Namespace }}
            - --metrics-addr=:8080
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
            {{- range $controller.taintOnCondition }}
            - {{ print "--taint-on-condition=" . | quote }}
            {{- end }}
          ports: [{name: metrics, containerPort: 8080}]
          resources: {{ toJson $controller.resources }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{ include "taintctl.controllerMetadata" . }}
spec:
  selector: {matchLabels: {{ $labels }}}
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
