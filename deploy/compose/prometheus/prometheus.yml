global:
  scrape_interval: 5s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: chunkline-coordinator
    static_configs:
      - targets: ["coordinator-1:7400", "coordinator-2:7400", "coordinator-3:7400"]

  # Docker's DNS gives the address of every container of a service, so this follows --scale.
  - job_name: chunkline-worker
    dns_sd_configs:
      - {names: [worker], type: A, port: 7400, refresh_interval: 5s}

  - job_name: chunkline-watcher
    static_configs:
      - targets: ["watcher:7400"]
