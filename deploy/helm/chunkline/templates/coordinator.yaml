{{- $name := include "chunkline.name" . }}
{{- $role := list . "coordinator" -}}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ $name }}-coordinator
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "chunkline.labels" $role | nindent 4 }}
  annotations:
    chunkline/members: {{ quote .Values.coordinator.replicas }}
    chunkline/cluster-domain: {{ quote .Values.clusterDomain }}
spec:
  serviceName: {{ $name }}-peers
  replicas: {{ .Values.coordinator.replicas }}
  {{- /* No pod is ready without a quorum, so none may wait for another. */}}
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{- include "chunkline.selector" $role | nindent 6 }}
  template:
    metadata: {{- include "chunkline.podMetadata" $role | nindent 6 }}
    spec:
      {{- include "chunkline.podSpec" $role | nindent 6 }}
      containers:
        - {{- include "chunkline.container" $role | nindent 10 }}
          resources: {{ toJson .Values.coordinator.resources }}
          env:
            - name: CHUNKLINE_ID
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            - {name: CHUNKLINE_PEERS, value: {{ include "chunkline.peers" . | quote }}}
            - {name: CHUNKLINE_DATA_DIR, value: /var/lib/chunkline/raft}
            - name: CHUNKLINE_READ_TOKEN
              valueFrom:
                secretKeyRef: {name: {{ include "chunkline.tokenSecret" . | quote }}, key: read-token, optional: {{ not .Values.serviceMonitor.enabled }}}
            {{- if not .Values.tls.insecure }}
            - {name: CHUNKLINE_TLS_CERT, value: /etc/chunkline/tls/tls.crt}
            - {name: CHUNKLINE_TLS_KEY, value: /etc/chunkline/tls/tls.key}
            {{- end }}
            {{- include "chunkline.env" $role | nindent 12 }}
          volumeMounts:
            - {name: data, mountPath: /var/lib/chunkline}
            {{- include "chunkline.volumeMounts" $role | nindent 12 }}
      volumes: {{- include "chunkline.volumes" $role | nindent 8 }}
  volumeClaimTemplates:
    - apiVersion: v1
      kind: PersistentVolumeClaim
      metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.coordinator.storage.className }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: {storage: {{ .Values.coordinator.storage.size }}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ $name }}-coordinator
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "chunkline.labels" $role | nindent 4 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "chunkline.selector" $role | nindent 6 }}
