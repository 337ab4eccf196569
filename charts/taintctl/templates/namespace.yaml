{{- /* For `helm template | kubectl apply`, which makes no namespace. Only then does a lookup find nothing. */}}
{{- if and .Values.webhook.url (eq .Release.Namespace .Release.Name) (not (lookup "v1" "Namespace" "" "kube-system")) }}
apiVersion: v1
kind: Namespace
metadata: {name: {{ quote .Release.Namespace }}}
{{- end }}
