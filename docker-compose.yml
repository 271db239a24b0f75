# A whole cluster on one machine: `docker compose up`. See docs/cluster/deployment.md.
# Nothing here is encrypted and only S3 asks for a key, so ports are published on 127.0.0.1 alone.
name: chunkline

# Docker can set HTTP_PROXY in every container. `chunkline probe` ignores it, `wget -Y off` does too,
# and the services that call another one over HTTP name it in NO_PROXY.
x-health: &health
  interval: 5s
  timeout: 10s
  retries: 6
  start_period: 3m

x-chunkline: &chunkline
  image: chunkline:local # built by coordinator-1
  pull_policy: never
  restart: unless-stopped
  stop_grace_period: 30s
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  healthcheck:
    <<: *health
    test: [CMD, chunkline, probe, "http://127.0.0.1:7400/readyz"]

x-coordinator: &coordinator
  <<: *chunkline
  environment:
    CHUNKLINE_PEERS: c1=coordinator-1:7400,c2=coordinator-2:7400,c3=coordinator-3:7400
    CHUNKLINE_LISTEN: :7400
    CHUNKLINE_DATA_DIR: /var/lib/chunkline
    CHUNKLINE_INSECURE: "true"

x-s3-key: &s3-key
  AWS_ACCESS_KEY_ID: chunkline
  AWS_SECRET_ACCESS_KEY: chunkline-secret

# Before 4.34, a path with ".." could reach another bucket (CVE-2026-54917 and CVE-2026-55874).
x-s3-image: &s3-image ${S3_IMAGE:-chrislusf/seaweedfs:4.48}

services:
  kafka:
    image: ${KAFKA_IMAGE:-apache/kafka:4.4.0}
    attach: false # its log would drown the others; see `docker compose logs kafka`
    restart: unless-stopped
    stop_grace_period: 30s
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    environment:
      CLUSTER_ID: Y2h1bmtsaW5lLWthZmthIQ
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: HOST://:9092,COMPOSE://:19092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9092,COMPOSE://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,COMPOSE:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: COMPOSE
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_OFFSETS_TOPIC_NUM_PARTITIONS: 3
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_NUM_PARTITIONS: 3
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
    healthcheck:
      <<: *health
      # Kafka's own tools would start a JVM for every check.
      test: [CMD, bash, -c, "exec 3<>/dev/tcp/127.0.0.1/19092"]

  s3:
    image: *s3-image
    attach: false
    restart: unless-stopped
    command:
      - server
      # The master and the filer ask for no key, so only the S3 gateway listens beyond the container.
      - -ip=127.0.0.1
      - -ip.bind=127.0.0.1
      - -s3
      - -s3.ip.bind=0.0.0.0
      - -s3.port.iceberg=0
      - -master.peers=none
      - -master.telemetry=false
      - -master.volumePreallocate=false
      - -master.volumeSizeLimitMB=256
      - -volume.preStopSeconds=0
    ports: ["127.0.0.1:8333:8333"]
    volumes: ["s3:/data"]
    environment:
      <<: *s3-key
      WEED_MASTER_VOLUME_GROWTH_COPY_1: 1
    healthcheck:
      <<: *health
      test: [CMD, wget, -Y, "off", -q, -O, /dev/null, "http://127.0.0.1:8333/healthz"]

  bucket:
    image: *s3-image
    network_mode: service:s3
    depends_on:
      s3: {condition: service_healthy}
    entrypoint:
      - sh
      - -ec
      - |
        exists() { wget -Y off -q -O /dev/null http://127.0.0.1:8888/buckets/delivered/ 2>/dev/null; }
        exists || echo 's3.bucket.create -name delivered' | weed shell -master=127.0.0.1:9333
        exists

  coordinator-1:
    <<: *coordinator
    build:
      context: .
      dockerfile: deploy/Dockerfile
      args: [GO_IMAGE]
    command: [coordinator, --id=c1]
    ports: ["127.0.0.1:7400:7400"]
    volumes: ["coordinator-1:/var/lib/chunkline"]

  coordinator-2:
    <<: *coordinator
    command: [coordinator, --id=c2]
    ports: ["127.0.0.1:7401:7400"]
    volumes: ["coordinator-2:/var/lib/chunkline"]

  coordinator-3:
    <<: *coordinator
    command: [coordinator, --id=c3]
    ports: ["127.0.0.1:7402:7400"]
    volumes: ["coordinator-3:/var/lib/chunkline"]

  # Workers keep no state and publish no port, so any number can run.
  # They create the topics, and the compacted roster chunkline.sites with the settings that it needs.
  worker:
    <<: *chunkline
    command: [worker]
    deploy: {replicas: 2}
    environment:
      <<: *s3-key
      AWS_REGION: us-east-1
      NO_PROXY: s3
      CHUNKLINE_BROKERS: kafka:19092
      CHUNKLINE_COORDINATORS: http://coordinator-1:7400,http://coordinator-2:7400,http://coordinator-3:7400
      CHUNKLINE_S3_ENDPOINT: http://s3:8333
      CHUNKLINE_DEST: s3://delivered
      CHUNKLINE_LISTEN: :7400
    depends_on:
      kafka: {condition: service_healthy}
      bucket: {condition: service_completed_successfully}
      coordinator-1: {condition: service_started}
      coordinator-2: {condition: service_started}
      coordinator-3: {condition: service_started}

  watcher:
    <<: *chunkline
    # The default source is the host name, which is new with every container.
    command: [watch, /inbox, --source=inbox, --state-dir=/var/lib/chunkline]
    environment:
      CHUNKLINE_BROKERS: kafka:19092
      CHUNKLINE_LISTEN: :7400
    volumes: ["./inbox:/inbox:ro,z", "watcher:/var/lib/chunkline"]
    depends_on:
      kafka: {condition: service_healthy}

  prometheus:
    profiles: [monitoring]
    image: ${PROMETHEUS_IMAGE:-prom/prometheus:v3.5.2}
    restart: unless-stopped
    ports: ["127.0.0.1:9090:9090"]
    volumes: ["./deploy/compose/prometheus:/etc/prometheus:ro,z", "prometheus:/prometheus"]
    healthcheck:
      <<: *health
      test: [CMD, wget, -Y, "off", -q, -O, /dev/null, "http://127.0.0.1:9090/-/ready"]

  grafana:
    profiles: [monitoring]
    image: ${GRAFANA_IMAGE:-grafana/grafana:12.3.2}
    restart: unless-stopped
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./deploy/compose/grafana/datasource.yml:/etc/grafana/provisioning/datasources/chunkline.yml:ro,z
      - ./deploy/compose/grafana/provider.yml:/etc/grafana/provisioning/dashboards/chunkline.yml:ro,z
      - ./deploy/compose/grafana/dashboard.json:/etc/grafana/dashboards/chunkline.json:ro,z
      - grafana:/var/lib/grafana
    environment:
      NO_PROXY: prometheus
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/chunkline.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
    depends_on: [prometheus]
    healthcheck:
      <<: *health
      test: [CMD, wget, -Y, "off", -q, -O, /dev/null, "http://127.0.0.1:3000/api/health"]

volumes:
  kafka:
  s3:
  coordinator-1:
  coordinator-2:
  coordinator-3:
  watcher:
  prometheus:
  grafana:
