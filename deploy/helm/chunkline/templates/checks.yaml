{{- /* This renders nothing. It refuses the mistakes that involve more than one value, which the schema explains badly. */ -}}

{{- $sasl := .Values.kafka.sasl }}
{{- if and $sasl.mechanism (ne $sasl.mechanism "AWS_MSK_IAM") (not $sasl.existingSecret) (not .Values.kafka.commandConfigSecret) }}
{{- fail (printf "kafka.sasl.existingSecret is required for %s" $sasl.mechanism) }}
{{- end }}
{{- if and $sasl.existingSecret (not $sasl.mechanism) (not .Values.kafka.commandConfigSecret) }}
{{- fail "kafka.sasl.mechanism is required with kafka.sasl.existingSecret" }}
{{- end }}
{{- if and (eq $sasl.mechanism "OAUTHBEARER") (not $sasl.oauthTokenURL) (not .Values.kafka.commandConfigSecret) }}
{{- fail "kafka.sasl.oauthTokenURL is required for OAUTHBEARER" }}
{{- end }}
{{- $kafkaTLS := .Values.kafka.tls }}
{{- if and (has $sasl.mechanism (list "PLAIN" "OAUTHBEARER")) (not (or $sasl.plaintext $kafkaTLS.enabled $kafkaTLS.caSecret $kafkaTLS.clientSecret .Values.kafka.commandConfigSecret)) }}
{{- fail (printf "%s would send its secret in the clear: set kafka.tls.enabled, or accept that with kafka.sasl.plaintext" $sasl.mechanism) }}
{{- end }}
{{- if and .Values.tls.insecure .Values.tls.existingSecret }}
{{- fail "tls.insecure turns TLS off, and tls.existingSecret is set" }}
{{- end }}
{{- if ne (empty .Values.decrypt.existingSecret) (empty .Values.decrypt.keys) }}
{{- fail "decrypt.existingSecret and decrypt.keys go together" }}
{{- end }}

{{- $azure := .Values.azure | default dict }}
{{- if and $azure.clientID $azure.existingSecret }}
{{- fail "set only one of azure.clientID and azure.existingSecret" }}
{{- end }}
{{- if and (or (hasPrefix "az://" .Values.dest) (hasPrefix "az://" .Values.staging)) (not (or $azure.account $azure.endpoint $azure.existingSecret .Values.worker.extraEnv .Values.worker.extraEnvFrom)) }}
{{- fail "azure.account is required for an az:// URL, unless azure.existingSecret has a connection string" }}
{{- end }}

{{- if .Values.keda.enabled }}
{{- if gt (int .Values.keda.minReplicas) (int .Values.keda.maxReplicas) }}
{{- fail "keda.minReplicas is above keda.maxReplicas" }}
{{- end }}
{{- if and (not .Values.keda.authenticationRef) (or .Values.kafka.commandConfigSecret (has $sasl.mechanism (list "OAUTHBEARER" "AWS_MSK_IAM"))) }}
{{- fail "keda.authenticationRef is required with OAUTHBEARER, AWS_MSK_IAM or kafka.commandConfigSecret" }}
{{- end }}
{{- end }}

{{- $mounts := list }}
{{- if .Values.destClaim }}
{{- if not (hasPrefix "file://" .Values.dest) }}
{{- fail "destClaim is for a directory, and dest is a bucket" }}
{{- end }}
{{- $mounts = list (urlParse .Values.dest).path }}
{{- end }}
{{- range .Values.worker.extraVolumeMounts }}
{{- $mounts = append $mounts .mountPath }}
{{- end }}
{{- range $url := list .Values.dest .Values.staging }}
{{- if hasPrefix "file://" $url }}
{{- $mounted := false }}
{{- range $mounts }}
{{- $mounted = or $mounted (hasPrefix (print (clean .) "/") (print (urlParse $url).path "/")) }}
{{- end }}
{{- if not $mounted }}
{{- fail (printf "%s is on no volume: set destClaim, or worker.extraVolumes and worker.extraVolumeMounts" $url) }}
{{- end }}
{{- end }}
{{- end }}

{{- range $role := list "coordinator" "worker" }}
{{- range (get $.Values $role).extraArgs }}
{{- with regexFind "^--(listen|id|peers|data-dir|memory)(=|$)" . }}
{{- fail (printf "%s.extraArgs has %s, which the chart sets to match its probes, volumes and resources" $role (trimSuffix "=" .)) }}
{{- end }}
{{- end }}
{{- end }}

{{- /* With a cluster to ask, even a namespace without secrets gives a list. */}}
{{- $generates := not (and .Values.auth.existingSecret (or .Values.tls.existingSecret .Values.tls.insecure)) }}
{{- if and $generates (not (lookup "v1" "Secret" .Release.Namespace "")) }}
{{- fail "Helm cannot read the cluster, so each run would replace the tokens and certificates: set auth.existingSecret and tls.existingSecret, or use --dry-run=server for a preview" }}
{{- end }}

{{- /* The members and their names are in the Raft log, and no value changes them there. */}}
{{- with lookup "apps/v1" "StatefulSet" .Release.Namespace (print (include "chunkline.name" .) "-coordinator") }}
{{- $members := dig "metadata" "annotations" "chunkline/members" .spec.replicas . | int }}
{{- if not (has $members (list (int $.Values.coordinator.replicas) (int $.Values.coordinator.resizeFrom))) }}
{{- fail (printf "coordinator.replicas does not change the %d Raft members, and fewer pods can lose the quorum: follow \"Change the number of coordinators\" in docs/cluster/kubernetes.md, which sets coordinator.resizeFrom=%d" $members $members) }}
{{- end }}
{{- $domain := dig "metadata" "annotations" "chunkline/cluster-domain" $.Values.clusterDomain . }}
{{- if ne $domain $.Values.clusterDomain }}
{{- fail (printf "clusterDomain must stay %s, since the coordinators have stored their addresses. If they never formed a cluster, uninstall the release first" $domain) }}
{{- end }}
{{- end }}
