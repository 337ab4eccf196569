{{- if .Values.webhook.enabled }}
{{- $webhook := .Values.webhook }}
{{- $name := include "taintctl.webhook" . }}
{{- $host := printf "%s.%s.svc" $name .Release.Namespace }}
{{- $authority := b64enc $webhook.caBundle }}
{{- $annotations := dict }}

{{- /* The certificate is made in this file, as its authority must also go into the configurations below. */}}
{{- if or $webhook.url $webhook.tlsSecret }}
{{- if and $webhook.tlsSecret (not $webhook.caBundle) }}{{ fail "webhook.tlsSecret needs webhook.caBundle" }}{{ end }}
{{- else if $webhook.certManager }}
{{- $_ := set $annotations "cert-manager.io/inject-ca-from" (printf "%s/%s-ca" .Release.Namespace $name) }}
{{- $authority = "" }}
{{- /* Under an authority that lasts, a renewed certificate is trusted before every replica has loaded it. */}}
{{- range $issuer, $spec := dict (print $name "-root") "selfSigned: {}" $name (printf "ca: {secretName: %s-ca}" $name) }}
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: {name: {{ $issuer }}, namespace: {{ quote $.Release.Namespace }}}
spec: { {{- $spec -}} }
---
{{- end }}
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {name: {{ $name }}-ca, namespace: {{ quote .Release.Namespace }}}
spec: {isCA: true, commonName: taintctl, duration: 87600h, secretName: {{ $name }}-ca, issuerRef: {name: {{ $name }}-root}}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {{ include "taintctl.webhookMetadata" . }}
spec: {dnsNames: [{{ $host }}], secretName: {{ $name }}, issuerRef: {name: {{ $name }}}}
---
{{- else }}
{{- $files := (lookup "v1" "Secret" .Release.Namespace $name).data | default dict }}
{{- if not (hasKey $files "ca.crt") }}
{{- $ca := genCA "taintctl" 3650 }}
{{- $certificate := genSignedCert $host nil (list $host) 3650 $ca }}
{{- $files = dict "ca.crt" (b64enc $ca.Cert) "tls.crt" (b64enc $certificate.Cert) "tls.key" (b64enc $certificate.Key) }}
{{- end }}
{{- $authority = get $files "ca.crt" }}
apiVersion: v1
kind: Secret
metadata: {{ include "taintctl.webhookMetadata" . }}
type: kubernetes.io/tls
data: {{ toJson $files }}
---
{{- end }}

{{- $routes := dict }}
{{- range list "mutate" "validate" }}
{{- $client := dict "service" (dict "name" $name "namespace" $.Release.Namespace "path" (print "/" .)) }}
{{- if $webhook.url }}{{ $client = dict "url" (printf "%s/%s" (trimSuffix "/" $webhook.url) .) }}{{ end }}
{{- if $authority }}{{ $_ := set $client "caBundle" $authority }}{{ end }}
{{- $_ := set $routes . (dict "admissionReviewVersions" (list "v1") "sideEffects" "None" "timeoutSeconds" $webhook.timeoutSeconds "clientConfig" $client | toYaml | nindent 4) }}
{{- end }}
{{- $selector := $webhook.namespaceSelector | default dict | deepCopy }}
{{- /* A roll's pods must reach the nodes of every pool. */}}
{{- with include "taintctl.hostNamespace" . }}
{{- $others := dict "key" "kubernetes.io/metadata.name" "operator" "NotIn" "values" (list .) }}
{{- $_ := set $selector "matchExpressions" (append ($selector.matchExpressions | default list) $others) }}
{{- end }}
{{- $namespaces := toJson $selector }}
{{- $labelsChange := include "taintctl.cel.changes" "metadata.?labels" }}
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: {{ quote .Release.Name }}, labels: {{ include "taintctl.webhookLabels" . }}, annotations: {{ toJson $annotations }}}
webhooks:
  - name: pods.taintctl.dev
    {{- $routes.mutate }}
    namespaceSelector: {{ $namespaces }}
    failurePolicy: Ignore
    reinvocationPolicy: IfNeeded
    rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods]}]
    # Any namespace can be a member of a pool, and a match condition sees neither pools nor namespaces.
    matchConditions:
      - name: is-new-or-changes-placement
        expression: >-
          !('kubernetes.io/config.mirror' in object.metadata.?annotations.orValue({})) &&
          (request.operation == 'CREATE' || {{ include "taintctl.cel.changes" "spec.?tolerations" }} ||
          {{ include "taintctl.cel.changes" "spec.?affinity" }})
  - name: nodes.taintctl.dev
    {{- $routes.mutate }}
    failurePolicy: Ignore
    reinvocationPolicy: IfNeeded
    rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [nodes]}]
    matchConditions:
      - {name: is-new-or-changes-labels, expression: "request.operation == 'CREATE' || {{ $labelsChange }}"}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: {{ quote .Release.Name }}, labels: {{ include "taintctl.webhookLabels" . }}, annotations: {{ toJson $annotations }}}
webhooks:
  # The only one that can fail closed.
  - name: pools.taintctl.dev
    {{- $routes.validate }}
    namespaceSelector: {{ $namespaces }}
    failurePolicy: {{ $webhook.failurePolicy | default "Fail" }}
    rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods]}]
    matchConditions:
      - name: could-enter-a-pool
        expression: |-
          {{- include "taintctl.cel.needsVerdict" . | nindent 10 }}
  - name: pods.taintctl.dev
    {{- $routes.validate }}
    namespaceSelector: {{ $namespaces }}
    failurePolicy: Ignore
    rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods]}]
    matchConditions:
      - name: is-unusual-and-not-asked-about-above
        expression: |-
          {{- printf "%s &&\n!(%s)" (include "taintctl.cel.isUnusualPod" .) (include "taintctl.cel.needsVerdict" .) | nindent 10 }}
  - name: bindings.taintctl.dev
    {{- $routes.validate }}
    namespaceSelector: {{ $namespaces }}
    failurePolicy: Ignore
    rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [bindings, pods/binding]}]
  - name: nodes.taintctl.dev
    {{- $routes.validate }}
    failurePolicy: Ignore
    rules: [{apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [nodes, nodes/status]}]
    matchConditions:
      - {name: changes-labels-or-taints, expression: "{{ $labelsChange }} || {{ include "taintctl.cel.changes" "?spec.?taints" }}"}
  - name: advice.taintctl.dev
    {{- $routes.validate }}
    namespaceSelector: {{ $namespaces }}
    failurePolicy: Ignore
    rules:
      - {apiGroups: [apps], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [daemonsets, deployments, replicasets, statefulsets]}
      - {apiGroups: [batch], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [cronjobs, jobs]}
      - {apiGroups: [taintctl.dev], apiVersions: [v1alpha1], operations: [CREATE, UPDATE], resources: [dedicatedpools]}
    matchConditions:
      - name: is-not-made-by-kubernetes
        expression: "!object.metadata.?ownerReferences.orValue([]).exists(o, o.kind in ['Deployment', 'CronJob'])"
{{- end }}
