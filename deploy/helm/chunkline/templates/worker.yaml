{{- $role := list . "worker" -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "chunkline.name" . }}-worker
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "chunkline.labels" $role | nindent 4 }}
spec:
  {{- if not .Values.keda.enabled }}
  replicas: {{ .Values.worker.replicas }}
  {{- end }}
  strategy:
    type: RollingUpdate
    {{- /* With required anti-affinity there may be no node for one more pod. */}}
    {{- if eq .Values.worker.antiAffinity "required" }}
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
    {{- else }}
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
    {{- end }}
  selector:
    matchLabels: {{- include "chunkline.selector" $role | nindent 6 }}
  template:
    metadata: {{- include "chunkline.podMetadata" $role | nindent 6 }}
    spec:
      {{- include "chunkline.podSpec" $role | nindent 6 }}
      containers:
        - {{- include "chunkline.container" $role | nindent 10 }}
          resources: {{ include "chunkline.workerResources" .Values.worker }}
          env:
            {{- range $variable, $value := include "chunkline.workerSettings" .Values | fromYaml }}
            {{- if $value }}
            - {name: {{ $variable }}, value: {{ quote $value }}}
            {{- end }}
            {{- end }}
            {{- with .Values.kafka.sasl.existingSecret }}
            - name: CHUNKLINE_SASL_USER
              valueFrom: {secretKeyRef: {name: {{ quote . }}, key: username}}
            {{- end }}
            {{- with $secret := .Values.s3.existingSecret }}
            {{- range list "AWS_ACCESS_KEY_ID" "AWS_SECRET_ACCESS_KEY" }}
            - name: {{ . }}
              valueFrom: {secretKeyRef: {name: {{ quote $secret }}, key: {{ . }}}}
            {{- end }}
            {{- end }}
            {{- with $secret := (.Values.azure).existingSecret }}
            {{- range list "AZURE_STORAGE_CONNECTION_STRING" "AZURE_STORAGE_KEY" "AZURE_STORAGE_SAS_TOKEN" }}
            - name: {{ . }}
              valueFrom: {secretKeyRef: {name: {{ quote $secret }}, key: {{ . }}, optional: true}}
            {{- end }}
            {{- end }}
            {{- include "chunkline.env" $role | nindent 12 }}
          volumeMounts:
            {{- if .Values.destClaim }}
            - {name: dest, mountPath: {{ (urlParse .Values.dest).path | quote }}}
            {{- end }}
            {{- include "chunkline.volumeMounts" $role | nindent 12 }}
      volumes:
        {{- with .Values.destClaim }}
        - {name: dest, persistentVolumeClaim: {claimName: {{ quote . }}}}
        {{- end }}
        {{- include "chunkline.volumes" $role | nindent 8 }}
