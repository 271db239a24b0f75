{{- if not .Values.auth.existingSecret }}
{{- $name := include "chunkline.tokenSecret" . }}
{{- $present := lookup "v1" "Secret" .Release.Namespace $name -}}
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "chunkline.labels" (list . "coordinator") | nindent 4 }}
type: Opaque
data:
  {{- range list "token" "read-token" }}
  {{ . }}: {{ dig "data" . "" $present | default (randAlphaNum 48 | b64enc) | quote }}
  {{- end }}
{{- end }}
