# Every coordinator reports the ledger's figures, hence the max over instances. It is taken first for
# counters too: a restarted node counts up again from its snapshot, which increase() takes for news.
# The rules expect one cluster, scraped as the jobs of prometheus.yml.
# Each runbook_url is a path in this repository; docs/reference/alerts.md says how to put your address in front.
groups:
  - name: chunkline
    rules:
      - alert: ChunklineNoLeader
        expr: (max(chunkline_coordinator_is_leader) or vector(0)) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: No coordinator leads, so no file is published. Bring back a majority of them.
          runbook_url: docs/runbooks.md#chunklinenoleader

      - alert: ChunklineCoordinatorNotReady
        expr: chunkline_coordinator_has_leader == 0 and on () max(chunkline_coordinator_is_leader) == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} knows no leader, although there is one."
          runbook_url: docs/runbooks.md#chunklinecoordinatornotready

      - alert: ChunklineProblems
        expr: max(chunkline_problems) > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: The status lists a problem. See chunkline status.
          runbook_url: docs/runbooks.md#chunklineproblems

      - alert: ChunklineProcessDown
        expr: up{job=~"chunkline-.+"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} does not answer."
          runbook_url: docs/runbooks.md#chunklineprocessdown

      - alert: ChunklineNoWorkers
        expr: max(chunkline_workers) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The leader hears from no worker, so chunks wait in Kafka.
          runbook_url: docs/runbooks.md#chunklinenoworkers

      # ChunklineProcessDown misses a worker that serves no metrics, or that service discovery has dropped.
      # Only the leader has the figure, so the last minute's carries the alert through an election.
      - alert: ChunklineWorkerGone
        expr: (max(chunkline_gone_workers) or max(last_over_time(chunkline_gone_workers[1m]))) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A worker has crashed or is cut off, and none has taken its place. See chunkline status.
          runbook_url: docs/runbooks.md#chunklineworkergone

      - alert: ChunklineFileStalled
        expr: max(chunkline_stalled_seconds) > 15 * 60
        labels: {severity: warning}
        annotations:
          summary: A file has had no new chunk for 15 minutes. See chunkline files --state receiving.
          runbook_url: docs/runbooks.md#chunklinefilestalled

      # Cancellations are routine, and count among the failed. Earlier releases do not report them.
      - alert: ChunklineFilesFailed
        expr: |
          delta(max(
            chunkline_generations_total{outcome="failed"} - ignoring (outcome) chunkline_files_cancelled_total
            or ignoring (outcome) chunkline_generations_total{outcome="failed"}
          )[15m:15s]) > 0
        labels: {severity: warning}
        annotations:
          summary: Files have failed. See chunkline files --state failed.
          runbook_url: docs/runbooks.md#chunklinefilesfailed

      # Each node counts the deliveries of its own time as leader, hence the sum.
      - alert: ChunklineDeliverySlow
        expr: histogram_quantile(0.95, sum by (le) (rate(chunkline_delivery_seconds_bucket[30m]))) > 15 * 60
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: More than one file in twenty takes over 15 minutes from queued to published.
          runbook_url: docs/runbooks.md#chunklinedeliveryslow

      - alert: ChunklineSenderNotReady
        expr: chunkline_sender_ready == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot reach Kafka or read its directory. Its /readyz says which."
          runbook_url: docs/runbooks.md#chunklinesendernotready

      - alert: ChunklineSenderBacklog
        expr: chunkline_sender_backlog_oldest_seconds > 15 * 60
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has had a file waiting to be sent for over 15 minutes."
          runbook_url: docs/runbooks.md#chunklinesenderbacklog

      - alert: ChunklineSendsFailed
        expr: increase(chunkline_sender_files_total{result="failed"}[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} could not send some files. Its log names them."
          runbook_url: docs/runbooks.md#chunklinesendsfailed

      - alert: ChunklineDeadLetters
        expr: delta(max(chunkline_dead_letters_total)[15m:15s]) > 0
        labels: {severity: warning}
        annotations:
          summary: Some records could not be used. See chunkline status.
          runbook_url: docs/runbooks.md#chunklinedeadletters

      - alert: ChunklineExecutorsFailing
        expr: max(chunkline_executor_runs{state="failing"}) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A command or webhook keeps failing. See chunkline executors.
          runbook_url: docs/runbooks.md#chunklineexecutorsfailing

      - alert: ChunklineSenderSilent
        expr: min by (source) (chunkline_source_silent_seconds) > 24 * 3600
        labels: {severity: warning}
        annotations:
          summary: "Nothing has come from {{ $labels.source }} for a day."
          runbook_url: docs/runbooks.md#chunklinesendersilent

      - alert: ChunklineWatcherSilent
        expr: min by (source) (chunkline_watcher_silent) > 0
        labels: {severity: warning}
        annotations:
          summary: "The heartbeats of the watcher {{ $labels.source }} have ceased. Start it again."
          runbook_url: docs/runbooks.md#chunklinewatchersilent

      - alert: ChunklineLagNearRetention
        expr: sum by (topic) (max by (topic, partition) (chunkline_worker_records_near_retention)) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Kafka will soon delete {{ $value }} uncommitted records of {{ $labels.topic }}. Raise its retention, or add workers."
          runbook_url: docs/runbooks.md#chunklinelagnearretention

      - alert: ChunklineRecordsLost
        expr: delta(max(chunkline_gaps_total)[1h:15s]) > 0
        labels: {severity: critical}
        annotations:
          summary: Kafka lost records before they were read. See chunkline status for the senders that have yet to make that good.
          runbook_url: docs/runbooks.md#chunklinerecordslost
