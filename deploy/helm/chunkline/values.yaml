# Only `brokers` and `dest` are required. See docs/cluster/kubernetes.md.
# Each `existingSecret` names a Secret in the release's namespace.

# Kafka's bootstrap servers, each as HOST:PORT.
brokers: []
# Where files are published: s3://BUCKET[/PREFIX], az://CONTAINER[/PREFIX], or file:///DIR with `destClaim`.
dest: ""
# A PersistentVolumeClaim that every worker mounts at the directory in `dest`.
destClaim: ""
# Where chunks are staged. The default is under .chunkline/ in the destination.
staging: ""
# Workers also write to each topic's roster, TOPIC.sites, and create it if Kafka allows that.
topics: [chunkline]
group: chunkline
guarantee: exactly-once

# No image is published. Build deploy/Dockerfile, and name the result here.
image:
  repository: chunkline
  tag: local
  digest: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

log:
  level: info
  format: json

fullnameOverride: ""
# The coordinators store each other's DNS names, so this cannot change after the installation.
clusterDomain: cluster.local

auth:
  # It has the key `token`, and may have `read-token`. Without it, the chart generates both.
  existingSecret: ""

# TLS on the coordinators' port.
tls:
  # It has the keys tls.crt and tls.key, for *.NAME-peers.NAMESPACE.svc.CLUSTER-DOMAIN.
  # Without it, the chart generates a CA and a certificate.
  existingSecret: ""
  # The key of the CA's certificate, or "" for the public CAs.
  # Any client certificate from this CA counts as the cluster token.
  caKey: ca.crt
  # This turns TLS off, as where a service mesh encrypts the pods' traffic.
  insecure: false

kafka:
  tls:
    # A secret below implies this.
    enabled: false
    # It has the key ca.crt.
    caSecret: ""
    # It has the keys tls.crt and tls.key, for mutual TLS.
    clientSecret: ""
  sasl:
    # One of PLAIN, SCRAM-SHA-256, SCRAM-SHA-512, OAUTHBEARER and AWS_MSK_IAM.
    mechanism: ""
    # It has the keys `username` and `password`. For OAUTHBEARER they are the client's id and secret.
    existingSecret: ""
    oauthTokenURL: ""
    oauthScopes: []
    # This lets a PLAIN password, or an OAuth secret or token, travel without TLS.
    plaintext: false
  # It has the key client.properties, and any stores that the file names under /etc/chunkline/kafka-config.
  commandConfigSecret: ""

s3:
  endpoint: ""
  region: ""
  # It has the keys AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY. Leave it out to use the service account's role.
  existingSecret: ""
  # It has the key ca.crt.
  caSecret: ""

azure:
  # The storage account of az:// URLs. Leave it out if the secret has a connection string.
  account: ""
  # The default is https://ACCOUNT.blob.core.windows.net.
  endpoint: ""
  # The client id of a managed identity, which workers use through Microsoft Entra Workload ID.
  clientID: ""
  # It has one of the keys AZURE_STORAGE_CONNECTION_STRING, AZURE_STORAGE_KEY and AZURE_STORAGE_SAS_TOKEN.
  existingSecret: ""

trust:
  # It has the key trust.yaml, and any public keys that the file names.
  existingSecret: ""
  mode: enforce

sign:
  # It has the key sign.key, an Ed25519 private key with which workers sign receipts and their roster entry.
  existingSecret: ""

decrypt:
  existingSecret: ""
  # Those of its keys that hold X25519 private keys.
  keys: []

coordinator:
  # This is the number of Raft members. To change it, follow docs/cluster/kubernetes.md.
  replicas: 3
  # An upgrade that changes `replicas` is refused unless this is the present number.
  resizeFrom: 0
  # `preferred` spreads the pods over nodes where it can, and `required` leaves a pod pending otherwise.
  antiAffinity: preferred
  storage:
    size: 10Gi
    # "" is the cluster's default class.
    className: ""
  service:
    type: ClusterIP
    annotations: {}
  serviceAccount:
    create: true
    name: ""
    annotations: {}
  # There is no memory limit, because all members hold the same ledger and would reach it together.
  # A full ledger takes about 2 GB at the default --max-paths.
  resources:
    requests: {cpu: 100m, memory: 512Mi}
  podSecurityContext:
    runAsUser: 65532
    runAsGroup: 65532
    fsGroup: 65532
    fsGroupChangePolicy: OnRootMismatch
  podAnnotations: {}
  podLabels: {}
  priorityClassName: ""
  nodeSelector: {}
  tolerations: []
  affinity: {}
  topologySpreadConstraints: []
  extraArgs: []
  extraEnv: []
  extraEnvFrom: []
  extraVolumes: []
  extraVolumeMounts: []

worker:
  # KEDA decides this if it is enabled.
  replicas: 2
  # This is --memory. The container's memory request and limit default to 192 MiB more.
  memoryMiB: 256
  antiAffinity: preferred
  serviceAccount:
    create: true
    name: ""
    annotations: {}
  resources:
    requests: {cpu: 250m}
  # There is no fsGroup, because the kubelet would change the group and mode of delivered files.
  podSecurityContext:
    runAsUser: 65532
    runAsGroup: 65532
  podAnnotations: {}
  podLabels: {}
  priorityClassName: ""
  nodeSelector: {}
  tolerations: []
  affinity: {}
  topologySpreadConstraints: []
  extraArgs: []
  extraEnv: []
  extraEnvFrom: []
  extraVolumes: []
  extraVolumeMounts: []

# Scaling on consumer lag.
keda:
  enabled: false
  # Merges and events do not show as lag, so this is 1 or more.
  minReplicas: 1
  maxReplicas: 12
  # Records of lag for each worker.
  lagThreshold: 500
  # A TriggerAuthentication of your own. The chart makes one for TLS, PLAIN and SCRAM.
  authenticationRef: ""

serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}
