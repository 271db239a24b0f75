{{/* A StatefulSet's name may have 52 characters, of which "-coordinator" takes 12. */}}
{{- define "chunkline.name" -}}
{{- $release := .Release.Name | replace "." "-" -}}
{{- $name := contains "chunkline" $release | ternary $release (print $release "-chunkline") -}}
{{- if gt (len $name) 40 -}}
{{- $name = print ($name | trunc 33 | trimSuffix "-") "-" (sha256sum $name | trunc 6) -}}
{{- end -}}
{{- .Values.fullnameOverride | default $name -}}
{{- end }}

{{/* These three take a list of the root context and a role. */}}
{{- define "chunkline.selector" -}}
app.kubernetes.io/name: chunkline
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "chunkline.labels" -}}
{{ include "chunkline.selector" . }}
app.kubernetes.io/managed-by: {{ (first .).Release.Service }}
helm.sh/chart: chunkline-{{ (first .).Chart.Version | replace "+" "_" }}
{{- end }}

{{- define "chunkline.serviceAccount" -}}
{{- $account := (get (first .).Values (last .)).serviceAccount -}}
{{- $account.name | default ($account.create | ternary (print (include "chunkline.name" (first .)) "-" (last .)) "default") -}}
{{- end }}

{{- define "chunkline.tokenSecret" -}}
{{- .Values.auth.existingSecret | default (print (include "chunkline.name" .) "-token") -}}
{{- end }}

{{/* These two are empty without TLS, and the second also with the public CAs. */}}
{{- define "chunkline.tlsSecret" -}}
{{- if not .Values.tls.insecure }}{{ .Values.tls.existingSecret | default (print (include "chunkline.name" .) "-generated-tls") }}{{ end -}}
{{- end }}

{{- define "chunkline.caKey" -}}
{{- if .Values.tls.existingSecret }}{{ .Values.tls.caKey }}{{ else if not .Values.tls.insecure }}ca.crt{{ end -}}
{{- end }}

{{/* Each coordinator's DNS name is its pod's name in this domain. */}}
{{- define "chunkline.peerDomain" -}}
{{ include "chunkline.name" . }}-peers.{{ .Release.Namespace }}.svc.{{ .Values.clusterDomain }}
{{- end }}

{{- define "chunkline.scheme" -}}
{{ if .Values.tls.insecure }}http{{ else }}https{{ end }}
{{- end }}

{{- define "chunkline.peers" -}}
{{- range $i := until (int .Values.coordinator.replicas) -}}
{{- $pod := printf "%s-coordinator-%d" (include "chunkline.name" $) $i -}}
{{ if $i }},{{ end }}{{ $pod }}={{ $pod }}.{{ include "chunkline.peerDomain" $ }}:7400
{{- end -}}
{{- end }}

{{- define "chunkline.coordinators" -}}
{{- regexReplaceAll "[^,=]+=" (include "chunkline.peers" .) (print (include "chunkline.scheme" .) "://") -}}
{{- end }}
