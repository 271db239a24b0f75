# promtool test rules alerts_test.yml
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: an election is no alarm, a lasting lack of a leader is
    interval: 1m
    input_series:
      - {series: 'chunkline_coordinator_is_leader{instance="c1"}', values: 1 1 0 0 0 0 0 0 0}
      - {series: 'chunkline_coordinator_is_leader{instance="c2"}', values: 0 0 0 1 1 0 0 0 0}
    alert_rule_test:
      - {eval_time: 2m, alertname: ChunklineNoLeader, exp_alerts: []}
      - {eval_time: 4m, alertname: ChunklineNoLeader, exp_alerts: []}
      - eval_time: 7m
        alertname: ChunklineNoLeader
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: No coordinator leads, so no file is published. Bring back a majority of them.

  - name: no coordinator answers at all
    interval: 1m
    input_series:
      - {series: 'chunkline_coordinator_is_leader{instance="c1"}', values: 1 1 stale}
    alert_rule_test:
      - {eval_time: 1m, alertname: ChunklineNoLeader, exp_alerts: []}
      - eval_time: 4m
        alertname: ChunklineNoLeader
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: No coordinator leads, so no file is published. Bring back a majority of them.

  - name: a process stays down
    interval: 1m
    input_series:
      - {series: 'up{job="chunkline-watcher",instance="watcher:7400"}', values: 1 0x10}
      - {series: 'up{job="other",instance="other:80"}', values: 0x11}
    alert_rule_test:
      - {eval_time: 3m, alertname: ChunklineProcessDown, exp_alerts: []}
      - eval_time: 7m
        alertname: ChunklineProcessDown
        exp_alerts:
          - exp_labels: {severity: warning, job: chunkline-watcher, instance: "watcher:7400"}
            exp_annotations:
              summary: watcher:7400 does not answer.

  - name: the last worker leaves
    interval: 1m
    input_series:
      - {series: 'chunkline_workers{instance="c1"}', values: 2 1 0x5}
    alert_rule_test:
      - {eval_time: 3m, alertname: ChunklineNoWorkers, exp_alerts: []}
      - eval_time: 5m
        alertname: ChunklineNoWorkers
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: The leader hears from no worker, so chunks wait in Kafka.

  - name: a file stalls, then moves again
    interval: 1m
    input_series:
      - {series: 'chunkline_stalled_seconds{instance="c1"}', values: 0+60x20 0}
      - {series: 'chunkline_stalled_seconds{instance="c2"}', values: 0+60x20 0}
    alert_rule_test:
      - {eval_time: 15m, alertname: ChunklineFileStalled, exp_alerts: []}
      - eval_time: 16m
        alertname: ChunklineFileStalled
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: A file has had no new chunk for 15 minutes. See chunkline files --state receiving.
      - {eval_time: 21m, alertname: ChunklineFileStalled, exp_alerts: []}

  - name: a new failure counts, old ones and successes do not
    interval: 1m
    input_series:
      - {series: 'chunkline_generations_total{instance="c1",outcome="failed"}', values: 3x5 4x30}
      - {series: 'chunkline_generations_total{instance="c1",outcome="published"}', values: 0+9x36}
    alert_rule_test:
      - {eval_time: 5m, alertname: ChunklineFilesFailed, exp_alerts: []}
      - eval_time: 7m
        alertname: ChunklineFilesFailed
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Files have failed. See chunkline files --state failed.
      - {eval_time: 25m, alertname: ChunklineFilesFailed, exp_alerts: []}

  - name: a coordinator that restarts and replays its log reports nothing new
    interval: 1m
    input_series:
      - {series: 'chunkline_generations_total{instance="c1",outcome="failed"}', values: 3x9}
      - {series: 'chunkline_generations_total{instance="c2",outcome="failed"}', values: 3 3 stale 1 3x5}
    alert_rule_test:
      - {eval_time: 6m, alertname: ChunklineFilesFailed, exp_alerts: []}

  - name: a watcher cannot send a file
    interval: 1m
    input_series:
      - {series: 'chunkline_sender_files_total{instance="w",result="failed"}', values: 0x5 1x5}
      - {series: 'chunkline_sender_files_total{instance="w",result="sent"}', values: 0+1x11}
    alert_rule_test:
      - {eval_time: 5m, alertname: ChunklineSendsFailed, exp_alerts: []}
      - eval_time: 7m
        alertname: ChunklineSendsFailed
        exp_alerts:
          - exp_labels: {severity: warning, instance: w, result: failed}
            exp_annotations:
              summary: w could not send some files. Its log names them.

  - name: a dead letter and a gap
    interval: 1m
    input_series:
      - {series: 'chunkline_dead_letters_total{instance="c1"}', values: 2x5 3x9}
      - {series: 'chunkline_gaps_total{instance="c1"}', values: 0x9 1x5}
    alert_rule_test:
      - {eval_time: 5m, alertname: ChunklineDeadLetters, exp_alerts: []}
      - eval_time: 7m
        alertname: ChunklineDeadLetters
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Some records could not be used. See chunkline status.
      - {eval_time: 7m, alertname: ChunklineRecordsLost, exp_alerts: []}
      - eval_time: 11m
        alertname: ChunklineRecordsLost
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: Kafka lost records before they were read. See chunkline status, and send those files again.

  - name: an executor keeps failing
    interval: 1m
    input_series:
      - {series: 'chunkline_executor_runs{instance="c1",state="failing"}', values: 0x5 1x15}
      - {series: 'chunkline_executor_runs{instance="c1",state="pending"}', values: 7x21}
    alert_rule_test:
      - {eval_time: 12m, alertname: ChunklineExecutorsFailing, exp_alerts: []}
      - eval_time: 17m
        alertname: ChunklineExecutorsFailing
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: A command or webhook keeps failing. See chunkline executors.

  - name: one sender falls silent, and another only seems so to a coordinator that is cut off
    interval: 1m
    input_series:
      - {series: 'chunkline_source_silent_seconds{instance="c1",source="north"}', values: 86280+60x5}
      - {series: 'chunkline_source_silent_seconds{instance="c2",source="north"}', values: 86280+60x5}
      - {series: 'chunkline_source_silent_seconds{instance="c1",source="south"}', values: 10x5}
      - {series: 'chunkline_source_silent_seconds{instance="c2",source="south"}', values: 90000x5}
    alert_rule_test:
      - {eval_time: 2m, alertname: ChunklineSenderSilent, exp_alerts: []}
      - eval_time: 3m
        alertname: ChunklineSenderSilent
        exp_alerts:
          - exp_labels: {severity: warning, source: north}
            exp_annotations:
              summary: Nothing has come from north for a day.

  - name: records near retention, of which two workers report the same
    interval: 1m
    input_series:
      - {series: 'chunkline_worker_records_near_retention{instance="a",topic="files",partition="0"}', values: 0 0 30x5}
      - {series: 'chunkline_worker_records_near_retention{instance="b",topic="files",partition="0"}', values: 0 0 30x5}
      - {series: 'chunkline_worker_records_near_retention{instance="b",topic="files",partition="1"}', values: 0 0 12x5}
    alert_rule_test:
      - {eval_time: 1m, alertname: ChunklineLagNearRetention, exp_alerts: []}
      - eval_time: 4m
        alertname: ChunklineLagNearRetention
        exp_alerts:
          - exp_labels: {severity: critical, topic: files}
            exp_annotations:
              summary: Kafka will soon delete 42 uncommitted records of files. Raise its retention, or add workers.
