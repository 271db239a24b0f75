{{- if .Values.keda.enabled }}
{{- $name := print (include "chunkline.name" .) "-worker" }}
{{- $tls := .Values.kafka.tls }}
{{- $sasl := .Values.kafka.sasl }}
{{- $own := .Values.keda.authenticationRef }}
{{- $generate := and (not $own) (or $sasl.existingSecret $tls.caSecret $tls.clientSecret) -}}
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: {{ $name }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "chunkline.labels" (list . "worker") | nindent 4 }}
spec:
  scaleTargetRef:
    name: {{ $name }}
  minReplicaCount: {{ .Values.keda.minReplicas }}
  maxReplicaCount: {{ .Values.keda.maxReplicas }}
  triggers:
    {{- range .Values.topics }}
    - type: kafka
      metadata:
        bootstrapServers: {{ join "," $.Values.brokers | quote }}
        consumerGroup: {{ quote $.Values.group }}
        topic: {{ quote . }}
        lagThreshold: {{ int $.Values.keda.lagThreshold | quote }}
        offsetResetPolicy: earliest
        {{- if not $own }}
        {{- if or $tls.enabled $tls.caSecret $tls.clientSecret }}
        tls: enable
        {{- end }}
        {{- with $sasl.mechanism }}
        sasl: {{ get (dict "PLAIN" "plaintext" "SCRAM-SHA-256" "scram_sha256" "SCRAM-SHA-512" "scram_sha512") . }}
        {{- end }}
        {{- end }}
      {{- if or $own $generate }}
      authenticationRef:
        name: {{ $own | default $name | quote }}
      {{- end }}
    {{- end }}
{{- if $generate }}
---
apiVersion: keda.sh/v1alpha1
kind: TriggerAuthentication
metadata:
  name: {{ $name }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "chunkline.labels" (list . "worker") | nindent 4 }}
spec:
  secretTargetRef:
    {{- with $sasl.existingSecret }}
    - {parameter: username, name: {{ quote . }}, key: username}
    - {parameter: password, name: {{ quote . }}, key: password}
    {{- end }}
    {{- with $tls.caSecret }}
    - {parameter: ca, name: {{ quote . }}, key: ca.crt}
    {{- end }}
    {{- with $tls.clientSecret }}
    - {parameter: cert, name: {{ quote . }}, key: tls.crt}
    - {parameter: key, name: {{ quote . }}, key: tls.key}
    {{- end }}
{{- end }}
{{- end }}
