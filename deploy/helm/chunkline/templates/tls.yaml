{{- if not (or .Values.tls.existingSecret .Values.tls.insecure) }}
{{- $name := include "chunkline.tlsSecret" . }}
{{- $data := (lookup "v1" "Secret" .Release.Namespace $name).data }}
{{- if not $data }}
{{- /* The CA's key is not kept, because any certificate from this CA counts as the cluster token. */}}
{{- $ca := genCA (print $name "-ca") 3650 }}
{{- $service := include "chunkline.name" . }}
{{- $inNamespace := print $service "." .Release.Namespace }}
{{- $names := list (print "*." (include "chunkline.peerDomain" .)) $service $inNamespace (print $inNamespace ".svc") (print $inNamespace ".svc." .Values.clusterDomain) "localhost" }}
{{- $node := genSignedCert (print $service "-coordinator") (list "127.0.0.1") $names 3650 $ca }}
{{- $data = dict "ca.crt" (b64enc $ca.Cert) "tls.crt" (b64enc $node.Cert) "tls.key" (b64enc $node.Key) }}
{{- end -}}
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "chunkline.labels" (list . "coordinator") | nindent 4 }}
type: kubernetes.io/tls
data: {{ toJson $data }}
{{- end }}
