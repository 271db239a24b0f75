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
              runbook_url: docs/runbooks.md#chunklinenoleader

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
              runbook_url: docs/runbooks.md#chunklinenoleader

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
              runbook_url: docs/runbooks.md#chunklineprocessdown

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
              runbook_url: docs/runbooks.md#chunklinenoworkers

  - name: a crashed worker is replaced in time
    interval: 1m
    input_series:
      - {series: 'chunkline_gone_workers{instance="c1"}', values: 0 1 1 1 0x5}
    alert_rule_test:
      - {eval_time: 3m, alertname: ChunklineWorkerGone, exp_alerts: []}
      - {eval_time: 7m, alertname: ChunklineWorkerGone, exp_alerts: []}

  - name: a worker stays gone through an election, until it is acknowledged
    interval: 30s
    input_series:
      - {series: 'chunkline_gone_workers{instance="c1"}', values: 0 0 1 1 1 1 stale}
      - {series: 'chunkline_gone_workers{instance="c2"}', values: _x7 1x8 0x3}
    alert_rule_test:
      - {eval_time: 5m, alertname: ChunklineWorkerGone, exp_alerts: []}
      - eval_time: 6m
        alertname: ChunklineWorkerGone
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: A worker has crashed or is cut off, and none has taken its place. See chunkline status.
              runbook_url: docs/runbooks.md#chunklineworkergone
      - {eval_time: 8m, alertname: ChunklineWorkerGone, exp_alerts: []}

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
              runbook_url: docs/runbooks.md#chunklinefilestalled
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
              runbook_url: docs/runbooks.md#chunklinefilesfailed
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
              runbook_url: docs/runbooks.md#chunklinesendsfailed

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
              runbook_url: docs/runbooks.md#chunklinedeadletters
      - {eval_time: 7m, alertname: ChunklineRecordsLost, exp_alerts: []}
      - eval_time: 11m
        alertname: ChunklineRecordsLost
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: Kafka lost records before they were read. See chunkline status for the senders that have yet to make that good.
              runbook_url: docs/runbooks.md#chunklinerecordslost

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
              runbook_url: docs/runbooks.md#chunklineexecutorsfailing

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
              runbook_url: docs/runbooks.md#chunklinesendersilent

  - name: one watcher's heartbeats cease, and another's only do so for a coordinator that is cut off
    interval: 1m
    input_series:
      - {series: 'chunkline_watcher_silent{instance="c1",source="north"}', values: 0 0 0 1x3}
      - {series: 'chunkline_watcher_silent{instance="c2",source="north"}', values: 0 0 0 1x3}
      - {series: 'chunkline_watcher_silent{instance="c1",source="south"}', values: 0x6}
      - {series: 'chunkline_watcher_silent{instance="c2",source="south"}', values: 1x6}
    alert_rule_test:
      - {eval_time: 2m, alertname: ChunklineWatcherSilent, exp_alerts: []}
      - eval_time: 3m
        alertname: ChunklineWatcherSilent
        exp_alerts:
          - exp_labels: {severity: warning, source: north}
            exp_annotations:
              summary: The heartbeats of the watcher north have ceased. Start it again.
              runbook_url: docs/runbooks.md#chunklinewatchersilent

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
              runbook_url: docs/runbooks.md#chunklinelagnearretention

  - name: cancellations are no alarm, a failure among them is
    interval: 1m
    input_series:
      - {series: 'chunkline_generations_total{instance="c1",outcome="failed"}', values: 0+1x9 11+1x5}
      - {series: 'chunkline_files_cancelled_total{instance="c1"}', values: 0+1x15}
    alert_rule_test:
      - {eval_time: 9m, alertname: ChunklineFilesFailed, exp_alerts: []}
      - eval_time: 12m
        alertname: ChunklineFilesFailed
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Files have failed. See chunkline files --state failed.
              runbook_url: docs/runbooks.md#chunklinefilesfailed

  - name: one coordinator is cut off, and then all lose the leader, which has its own alert
    interval: 1m
    input_series:
      - {series: 'chunkline_coordinator_has_leader{instance="c2"}', values: 1 0x10}
      - {series: 'chunkline_coordinator_is_leader{instance="c1"}', values: 1x5 0x5}
    alert_rule_test:
      - {eval_time: 2m, alertname: ChunklineCoordinatorNotReady, exp_alerts: []}
      - {eval_time: 9m, alertname: ChunklineCoordinatorNotReady, exp_alerts: []}
      - eval_time: 4m
        alertname: ChunklineCoordinatorNotReady
        exp_alerts:
          - exp_labels: {severity: warning, instance: c2}
            exp_annotations:
              summary: c2 knows no leader, although there is one.
              runbook_url: docs/runbooks.md#chunklinecoordinatornotready

  - name: a problem lasts, and clears
    interval: 1m
    input_series:
      - {series: 'chunkline_problems{instance="c1"}', values: 0 1 0 2x4 0}
    alert_rule_test:
      - {eval_time: 1m, alertname: ChunklineProblems, exp_alerts: []}
      - {eval_time: 4m, alertname: ChunklineProblems, exp_alerts: []}
      - {eval_time: 8m, alertname: ChunklineProblems, exp_alerts: []}
      - eval_time: 6m
        alertname: ChunklineProblems
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: The status lists a problem. See chunkline status.
              runbook_url: docs/runbooks.md#chunklineproblems

  - name: a watcher is not ready for a while
    interval: 1m
    input_series:
      - {series: 'chunkline_sender_ready{instance="w"}', values: 0 1 0x4 1}
    alert_rule_test:
      - {eval_time: 0m, alertname: ChunklineSenderNotReady, exp_alerts: []}
      - {eval_time: 3m, alertname: ChunklineSenderNotReady, exp_alerts: []}
      - {eval_time: 7m, alertname: ChunklineSenderNotReady, exp_alerts: []}
      - eval_time: 5m
        alertname: ChunklineSenderNotReady
        exp_alerts:
          - exp_labels: {severity: warning, instance: w}
            exp_annotations:
              summary: w cannot reach Kafka or read its directory. Its /readyz says which.
              runbook_url: docs/runbooks.md#chunklinesendernotready

  - name: a backlog grows old, and is sent
    interval: 1m
    input_series:
      - {series: 'chunkline_sender_backlog_oldest_seconds{instance="w"}', values: 0+60x20 0}
    alert_rule_test:
      - {eval_time: 15m, alertname: ChunklineSenderBacklog, exp_alerts: []}
      - {eval_time: 21m, alertname: ChunklineSenderBacklog, exp_alerts: []}
      - eval_time: 16m
        alertname: ChunklineSenderBacklog
        exp_alerts:
          - exp_labels: {severity: warning, instance: w}
            exp_annotations:
              summary: w has had a file waiting to be sent for over 15 minutes.
              runbook_url: docs/runbooks.md#chunklinesenderbacklog

  - name: deliveries are quick, and then slow
    interval: 1m
    input_series:
      - {series: 'chunkline_delivery_seconds_bucket{instance="c1",le="900"}', values: 0+10x20 200x30}
      - {series: 'chunkline_delivery_seconds_bucket{instance="c1",le="1800"}', values: 0+10x51}
      - {series: 'chunkline_delivery_seconds_bucket{instance="c1",le="+Inf"}', values: 0+10x51}
    alert_rule_test:
      - {eval_time: 20m, alertname: ChunklineDeliverySlow, exp_alerts: []}
      - eval_time: 40m
        alertname: ChunklineDeliverySlow
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: More than one file in twenty takes over 15 minutes from queued to published.
              runbook_url: docs/runbooks.md#chunklinedeliveryslow
