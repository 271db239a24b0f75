#!/bin/bash
# Starts Kafka as apache/kafka does. The class that turns KAFKA_* variables into settings and
# formats the storage is the one that the real image calls.
set -euo pipefail

java=(java -Xmx1g -XX:+UseSerialGC -XX:TieredStopAtLevel=1 -cp '/opt/kafka/libs/*')
if ! said=$("${java[@]}" kafka.docker.KafkaDockerWrapper setup --default-configs-dir /etc/kafka/docker \
  --mounted-configs-dir /mnt/shared/config --final-configs-dir /opt/kafka/config 2>&1); then
  echo "$said"
  [[ $said == *"already formatted"* ]]
fi
exec "${java[@]}" kafka.Kafka /opt/kafka/config/server.properties
