# Every coordinator reports the ledger's figures, hence the max over instances. It is taken first for
# counters too: a restarted node counts up again from its snapshot, which increase() takes for news.
# The rules expect one cluster, scraped as the jobs of prometheus.yml.
groups:
  - name: chunkline
    rules:
      - alert: ChunklineNoLeader
        expr: (max(chunkline_coordinator_is_leader) or vector(0)) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: No coordinator leads, so no file is published. Bring back a majority of them.

      - alert: ChunklineProcessDown
        expr: up{job=~"chunkline-.+"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} does not answer."

      - alert: ChunklineNoWorkers
        expr: max(chunkline_workers) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The leader hears from no worker, so chunks wait in Kafka.

      - alert: ChunklineFileStalled
        expr: max(chunkline_stalled_seconds) > 15 * 60
        labels: {severity: warning}
        annotations:
          summary: A file has had no new chunk for 15 minutes. See chunkline files --state receiving.

      - alert: ChunklineFilesFailed
        expr: delta(max(chunkline_generations_total{outcome="failed"})[15m:15s]) > 0
        labels: {severity: warning}
        annotations:
          summary: Files have failed. See chunkline files --state failed.

      - alert: ChunklineSendsFailed
        expr: increase(chunkline_sender_files_total{result="failed"}[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} could not send some files. Its log names them."

      - alert: ChunklineDeadLetters
        expr: delta(max(chunkline_dead_letters_total)[15m:15s]) > 0
        labels: {severity: warning}
        annotations:
          summary: Some records could not be used. See chunkline status.

      - alert: ChunklineExecutorsFailing
        expr: max(chunkline_executor_runs{state="failing"}) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A command or webhook keeps failing. See chunkline executors.

      - alert: ChunklineSenderSilent
        expr: min by (source) (chunkline_source_silent_seconds) > 24 * 3600
        labels: {severity: warning}
        annotations:
          summary: "Nothing has come from {{ $labels.source }} for a day."

      - alert: ChunklineLagNearRetention
        expr: sum by (topic) (max by (topic, partition) (chunkline_worker_records_near_retention)) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Kafka will soon delete {{ $value }} uncommitted records of {{ $labels.topic }}. Raise its retention, or add workers."

      - alert: ChunklineRecordsLost
        expr: delta(max(chunkline_gaps_total)[1h:15s]) > 0
        labels: {severity: critical}
        annotations:
          summary: Kafka lost records before they were read. See chunkline status, and send those files again.
