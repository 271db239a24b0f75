{{- range $role := list "coordinator" "worker" }}
{{- $account := (get $.Values $role).serviceAccount }}
{{- if $account.create }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "chunkline.serviceAccount" (list $ $role) | quote }}
  namespace: {{ quote $.Release.Namespace }}
  labels: {{- include "chunkline.labels" (list $ $role) | nindent 4 }}
  {{- $annotations := deepCopy ($account.annotations | default dict) }}
  {{- if and (eq $role "worker") ($.Values.azure).clientID }}
  {{- $_ := set $annotations "azure.workload.identity/client-id" $.Values.azure.clientID }}
  {{- end }}
  {{- with $annotations }}
  annotations: {{ toJson . }}
  {{- end }}
automountServiceAccountToken: false
{{- end }}
{{- end }}
