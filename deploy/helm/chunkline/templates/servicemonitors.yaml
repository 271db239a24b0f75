{{- if .Values.serviceMonitor.enabled }}
{{- range $role := list "coordinator" "worker" }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "chunkline.name" $ }}-{{ $role }}
  namespace: {{ quote $.Release.Namespace }}
  labels:
    {{- merge (include "chunkline.labels" (list $ $role) | fromYaml) ($.Values.serviceMonitor.labels | default dict) | toYaml | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- include "chunkline.selector" (list $ $role) | nindent 6 }}
      chunkline/metrics: "true"
  endpoints:
    - port: http
      path: /metrics
      interval: {{ $.Values.serviceMonitor.interval }}
      {{- /* The project's alerts expect these job names. */}}
      relabelings:
        - {action: replace, targetLabel: job, replacement: chunkline-{{ $role }}}
      {{- if eq $role "coordinator" }}
      scheme: {{ include "chunkline.scheme" $ }}
      authorization:
        credentials: {name: {{ include "chunkline.tokenSecret" $ | quote }}, key: read-token}
      {{- with $secret := include "chunkline.tlsSecret" $ }}
      tlsConfig:
        serverName: {{ include "chunkline.name" $ }}-coordinator-0.{{ include "chunkline.peerDomain" $ }}
        {{- with include "chunkline.caKey" $ }}
        ca:
          secret: {name: {{ quote $secret }}, key: {{ quote . }}}
        {{- end }}
      {{- end }}
      {{- end }}
{{- end }}
{{- end }}
