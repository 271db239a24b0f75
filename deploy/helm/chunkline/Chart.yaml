apiVersion: v2
name: chunkline
description: Coordinators and workers that deliver files from Kafka to a bucket or a directory
type: application
version: 0.1.0
kubeVersion: ">=1.25.0-0"
