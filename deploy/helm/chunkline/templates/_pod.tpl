{{/* What the pods of both roles share. Each template takes a list of the root context and a role. */}}

{{- define "chunkline.podMetadata" -}}
{{- $role := get (first .).Values (last .) -}}
labels:
  {{- merge (include "chunkline.selector" . | fromYaml) ($role.podLabels | default dict) | toYaml | nindent 2 }}
  {{- if and (eq (last .) "worker") ((first .).Values.azure).clientID (not (hasKey ($role.podLabels | default dict) "azure.workload.identity/use")) }}
  azure.workload.identity/use: "true"
  {{- end }}
{{- with $role.podAnnotations }}
annotations: {{ toJson . }}
{{- end }}
{{- end }}

{{- define "chunkline.podSpec" -}}
{{- $values := (first .).Values -}}
{{- $role := get $values (last .) -}}
serviceAccountName: {{ include "chunkline.serviceAccount" . | quote }}
automountServiceAccountToken: false
{{- /* Services whose names begin with "chunkline" would set CHUNKLINE_ variables, which are the program's settings. */}}
enableServiceLinks: false
terminationGracePeriodSeconds: 30
securityContext:
  {{- $required := dict "runAsNonRoot" true "seccompProfile" (dict "type" "RuntimeDefault") }}
  {{- mergeOverwrite $required ($role.podSecurityContext | default dict) | toYaml | nindent 2 }}
{{- with $values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- range $key := list "priorityClassName" "nodeSelector" "tolerations" "topologySpreadConstraints" }}
{{- with get $role $key }}
{{ $key }}: {{ toJson . }}
{{- end }}
{{- end }}
{{- $term := dict "topologyKey" "kubernetes.io/hostname" "labelSelector" (dict "matchLabels" (include "chunkline.selector" . | fromYaml)) }}
{{- $affinity := dict }}
{{- if eq $role.antiAffinity "required" }}
{{- $_ := set $affinity "podAntiAffinity" (dict "requiredDuringSchedulingIgnoredDuringExecution" (list $term)) }}
{{- else if eq $role.antiAffinity "preferred" }}
{{- $_ := set $affinity "podAntiAffinity" (dict "preferredDuringSchedulingIgnoredDuringExecution" (list (dict "weight" 100 "podAffinityTerm" $term))) }}
{{- end }}
{{- with mergeOverwrite $affinity ($role.affinity | default dict) }}
affinity:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{- define "chunkline.container" -}}
{{- $values := (first .).Values -}}
{{- $role := get $values (last .) -}}
{{- $scheme := eq (last .) "coordinator" | ternary (include "chunkline.scheme" (first .)) "http" | upper -}}
name: {{ last . }}
image: "{{ $values.image.repository }}:{{ $values.image.tag }}{{ with $values.image.digest }}@{{ . }}{{ end }}"
imagePullPolicy: {{ $values.image.pullPolicy }}
args: {{ prepend ($role.extraArgs | default list) (last .) | toJson }}
{{- with $role.extraEnvFrom }}
envFrom: {{ toJson . }}
{{- end }}
ports:
  - {name: http, containerPort: 7400}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- /* /healthz depends on no other process, so an outage of Kafka, the store or the quorum restarts no pod. */}}
startupProbe:
  httpGet: {path: /healthz, port: http, scheme: {{ $scheme }}}
  periodSeconds: 2
  timeoutSeconds: 2
  failureThreshold: 300
livenessProbe:
  httpGet: {path: /healthz, port: http, scheme: {{ $scheme }}}
  periodSeconds: 10
  timeoutSeconds: 5
  failureThreshold: 6
readinessProbe:
  httpGet: {path: /readyz, port: http, scheme: {{ $scheme }}}
  periodSeconds: 5
  timeoutSeconds: 5
  failureThreshold: 3
{{- end }}

{{/* Settings are variables and not arguments, so that commands under `kubectl exec` have them too. */}}
{{- define "chunkline.env" -}}
{{- $root := first . -}}
- {name: CHUNKLINE_LISTEN, value: ":7400"}
- {name: CHUNKLINE_LOG_LEVEL, value: {{ quote $root.Values.log.level }}}
- {name: CHUNKLINE_LOG_FORMAT, value: {{ quote $root.Values.log.format }}}
- {name: CHUNKLINE_COORDINATORS, value: {{ include "chunkline.coordinators" $root | quote }}}
- {name: CHUNKLINE_TOKEN_FILE, value: /etc/chunkline/auth/token}
{{- with include "chunkline.caKey" $root }}
- {name: CHUNKLINE_TLS_CA, value: "/etc/chunkline/tls/{{ . }}"}
{{- end }}
{{- if $root.Values.tls.insecure }}
- {name: CHUNKLINE_INSECURE, value: "true"}
{{- end }}
{{- range (get $root.Values (last .)).extraEnv }}
- {{ toJson . }}
{{- end }}
{{- end }}

{{/*
The secrets that a role mounts under /etc/chunkline, by folder. One without `keys` is mounted whole.
Workers get the CA of the coordinators, but not their private key.
*/}}
{{- define "chunkline.secrets" -}}
{{- $root := first . -}}
{{- $tls := include "chunkline.tlsSecret" $root -}}
{{- $caKey := include "chunkline.caKey" $root -}}
auth: {secret: {{ include "chunkline.tokenSecret" $root | quote }}, keys: [token]}
{{- with $root.Values }}
{{- if eq (last $) "coordinator" }}
tls: {secret: {{ quote $tls }}, keys: {{ list "tls.crt" "tls.key" $caKey | compact | toJson }}}
{{- else }}
{{- if $caKey }}
tls: {secret: {{ quote $tls }}, keys: [{{ quote $caKey }}]}
{{- end }}
kafka-ca: {secret: {{ quote .kafka.tls.caSecret }}, keys: [ca.crt]}
kafka-client: {secret: {{ quote .kafka.tls.clientSecret }}, keys: [tls.crt, tls.key]}
kafka-sasl: {secret: {{ quote .kafka.sasl.existingSecret }}, keys: [password]}
kafka-config: {secret: {{ quote .kafka.commandConfigSecret }}}
s3-ca: {secret: {{ quote .s3.caSecret }}, keys: [ca.crt]}
trust: {secret: {{ quote .trust.existingSecret }}}
sign: {secret: {{ quote (.sign).existingSecret }}, keys: [sign.key]}
decrypt: {secret: {{ quote .decrypt.existingSecret }}, keys: {{ toJson .decrypt.keys }}}
{{- end }}
{{- end }}
{{- end }}

{{/* No mount has a subPath, which would keep renewed certificates and trust files from the pod. */}}
{{- define "chunkline.volumeMounts" -}}
- {name: tmp, mountPath: /tmp}
{{- range $folder, $source := include "chunkline.secrets" . | fromYaml }}
{{- if $source.secret }}
- {name: {{ $folder }}, mountPath: /etc/chunkline/{{ $folder }}, readOnly: true}
{{- end }}
{{- end }}
{{- range (get (first .).Values (last .)).extraVolumeMounts }}
- {{ toJson . }}
{{- end }}
{{- end }}

{{- define "chunkline.volumes" -}}
- {name: tmp, emptyDir: {}}
{{- range $folder, $source := include "chunkline.secrets" . | fromYaml }}
{{- if $source.secret }}
- name: {{ $folder }}
  secret:
    secretName: {{ quote $source.secret }}
    {{- with $source.keys }}
    items:
      {{- range . }}
      - {key: {{ quote . }}, path: {{ quote . }}}
      {{- end }}
    {{- end }}
{{- end }}
{{- end }}
{{- range (get (first .).Values (last .)).extraVolumes }}
- {{ toJson . }}
{{- end }}
{{- end }}
