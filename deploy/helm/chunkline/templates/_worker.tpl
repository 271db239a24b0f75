{{/* The workers' settings by variable. Those that are empty are left out of the pod. */}}
{{- define "chunkline.workerSettings" -}}
CHUNKLINE_BROKERS: {{ join "," .brokers | quote }}
CHUNKLINE_DEST: {{ quote .dest }}
CHUNKLINE_STAGING: {{ quote .staging }}
CHUNKLINE_TOPIC: {{ join "," .topics | quote }}
CHUNKLINE_GROUP: {{ quote .group }}
CHUNKLINE_GUARANTEE: {{ quote .guarantee }}
CHUNKLINE_MEMORY: {{ int .worker.memoryMiB }}MiB
CHUNKLINE_S3_ENDPOINT: {{ quote .s3.endpoint }}
AWS_REGION: {{ quote .s3.region }}
{{- /* After an upgrade with --reuse-values, a section that the earlier chart lacked is missing. */}}
CHUNKLINE_AZURE_ACCOUNT: {{ quote (.azure).account }}
CHUNKLINE_AZURE_ENDPOINT: {{ quote (.azure).endpoint }}
{{- if (.azure).clientID }}
{{- /* Without the webhook's token, the SDK would go on to the node's identity. */}}
AZURE_TOKEN_CREDENTIALS: WorkloadIdentityCredential
{{- end }}
CHUNKLINE_SASL_MECHANISM: {{ quote .kafka.sasl.mechanism }}
CHUNKLINE_SASL_OAUTH_TOKEN_URL: {{ quote .kafka.sasl.oauthTokenURL }}
CHUNKLINE_SASL_OAUTH_SCOPE: {{ join "," .kafka.sasl.oauthScopes | quote }}
{{- if .kafka.sasl.existingSecret }}
CHUNKLINE_SASL_PASSWORD_FILE: /etc/chunkline/kafka-sasl/password
{{- end }}
{{- if .kafka.sasl.plaintext }}
CHUNKLINE_SASL_PLAINTEXT: "true"
{{- end }}
{{- if .kafka.tls.enabled }}
CHUNKLINE_KAFKA_TLS: "true"
{{- end }}
{{- if .kafka.tls.caSecret }}
CHUNKLINE_KAFKA_TLS_CA: /etc/chunkline/kafka-ca/ca.crt
{{- end }}
{{- if .kafka.tls.clientSecret }}
CHUNKLINE_KAFKA_TLS_CERT: /etc/chunkline/kafka-client/tls.crt
CHUNKLINE_KAFKA_TLS_KEY: /etc/chunkline/kafka-client/tls.key
{{- end }}
{{- if .kafka.commandConfigSecret }}
CHUNKLINE_COMMAND_CONFIG: /etc/chunkline/kafka-config/client.properties
{{- end }}
{{- if .s3.caSecret }}
CHUNKLINE_S3_CA: /etc/chunkline/s3-ca/ca.crt
{{- end }}
{{- if .trust.existingSecret }}
CHUNKLINE_TRUST: /etc/chunkline/trust/trust.yaml
CHUNKLINE_TRUST_MODE: {{ .trust.mode }}
{{- end }}
{{- if (.sign).existingSecret }}
CHUNKLINE_SIGN_KEY: /etc/chunkline/sign/sign.key
{{- end }}
{{- with .decrypt.keys }}
CHUNKLINE_DECRYPT_KEY: /etc/chunkline/decrypt/{{ join ",/etc/chunkline/decrypt/" . }}
{{- end }}
{{- end }}

{{/* The whole MiB in a quantity that the schema has allowed. */}}
{{- define "chunkline.mebibytes" -}}
{{- $units := dict "M" 1e6 "G" 1e9 "T" 1e12 "Mi" 1048576 "Gi" 1073741824 "Ti" 1099511627776 -}}
{{- divf (mulf (regexFind "^[0-9.]+" .) (get $units (regexFind "[A-Za-z]+$" .))) 1048576 | int -}}
{{- end }}

{{/* The resources that are given, with a memory request and limit that fit --memory. */}}
{{- define "chunkline.workerResources" -}}
{{- $given := .resources | default dict -}}
{{- $limit := dig "limits" "memory" "" $given -}}
{{- $least := add .memoryMiB 128 -}}
{{- if not $limit -}}
{{- $request := dig "requests" "memory" "0Mi" $given -}}
{{- $usual := add .memoryMiB 192 -}}
{{- $limit = ge (include "chunkline.mebibytes" $request | int64) $usual | ternary $request (printf "%dMi" $usual) -}}
{{- else if lt (include "chunkline.mebibytes" $limit | int64) $least -}}
{{- fail (printf "worker.resources.limits.memory is %s, and worker.memoryMiB needs at least %dMi" $limit $least) -}}
{{- end -}}
{{- mergeOverwrite (dict "requests" (dict "memory" $limit) "limits" (dict "memory" $limit)) $given | toJson -}}
{{- end }}
