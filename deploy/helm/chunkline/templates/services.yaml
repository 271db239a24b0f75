{{- $name := include "chunkline.name" . }}
{{- $coordinator := list . "coordinator" -}}
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "chunkline.labels" $coordinator | nindent 4 }}
  {{- with .Values.coordinator.service.annotations }}
  annotations: {{ toJson . }}
  {{- end }}
spec:
  type: {{ .Values.coordinator.service.type }}
  {{- /* Without a leader no pod is ready, and that is when the status page is needed most. */}}
  publishNotReadyAddresses: true
  selector: {{- include "chunkline.selector" $coordinator | nindent 4 }}
  ports:
    - {name: http, port: 7400, targetPort: http, appProtocol: {{ include "chunkline.scheme" . }}}
{{- range $role, $suffix := dict "coordinator" "peers" "worker" "worker" }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}-{{ $suffix }}
  namespace: {{ quote $.Release.Namespace }}
  labels:
    {{- include "chunkline.labels" (list $ $role) | nindent 4 }}
    chunkline/metrics: "true"
spec:
  clusterIP: None
  {{- /* Coordinators must find each other to become ready, and a worker that is not ready still has metrics. */}}
  publishNotReadyAddresses: true
  selector: {{- include "chunkline.selector" (list $ $role) | nindent 4 }}
  ports:
    {{- /* Raft shares the coordinators' port, so a service mesh must not take it for HTTP. */}}
    - {name: http, port: 7400, targetPort: http, appProtocol: {{ eq $role "coordinator" | ternary "tcp" "http" }}}
{{- end }}
