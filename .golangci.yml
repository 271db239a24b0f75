version: "2"

run:
  tests: true
  build-tags: [browser, helm, packages, upgrade]
  allow-parallel-runners: true

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - gocritic
    - nilerr
    - nolintlint
    - unconvert
    - usestdlibvars

  exclusions:
    generated: strict
    rules:
      - linters: [errcheck]
        text: 'Error return value of `(.*\.)?(Close|Fprint|Fprintf|Fprintln)` is not checked'

  settings:
    nolintlint:
      require-explanation: true
      require-specific: true

    # The directions in which packages may import each other. Tests may import anything.
    # In a lax rule the longer of a matching allow and deny wins.
    depguard:
      rules:
        product:
          list-mode: lax
          files: ["!$test", "!**/deploy/**"]
          deny:
            - pkg: github.com/twmb/franz-go/pkg/kfake
              desc: the embedded servers belong to deploy/testing/services/embedded
            - pkg: github.com/versity/versitygw
              desc: the embedded servers belong to deploy/testing/services/embedded

        shipped:
          list-mode: lax
          files: ["!$test", "!**/deploy/**", "!**/cmd/chunkline-dev/**"]
          deny:
            - pkg: chunkline/deploy
              desc: only chunkline-dev and tests link the local services

        formats:
          list-mode: strict
          files: ["!$test", "**/source/chunk/**", "**/source/event/**"]
          allow:
            - $gostd
            - chunkline/source/chunk
            - chunkline/source/event
            - github.com/minio/crc64nvme

        roster:
          list-mode: strict
          files: ["!$test", "**/source/roster/*.go"]
          allow:
            - $gostd
            - chunkline/source/chunk
            - chunkline/source/filter

        envelope:
          list-mode: strict
          files: ["!$test", "**/source/envelope/**"]
          allow:
            - $gostd
            - chunkline/source/userfile
            - chunkline/source/chunk
            - github.com/klauspost/compress/zstd

        source:
          list-mode: lax
          files: ["!$test", "**/source/**"]
          allow: [chunkline/source]
          deny:
            - pkg: chunkline/
              desc: a sender knows Kafka and its own formats only
            - pkg: github.com/hashicorp/raft
              desc: a sender knows no Raft
            - pkg: github.com/minio/minio-go
              desc: a sender knows no store

        planner:
          list-mode: lax
          files: ["!$test", "**/source/internal/plan/**", "**/source/internal/model/**"]
          allow: [chunkline/source/chunk, chunkline/source/event, chunkline/source/roster, chunkline/source/internal/model]
          deny:
            - pkg: chunkline/
              desc: the planner decides, and leaves Kafka, the journal and the file system to its driver
            - pkg: github.com/
              desc: the planner knows no Kafka client
            - pkg: go.etcd.io/
              desc: the planner is given the journal's entries
            - pkg: crypto/rand
              desc: the planner is deterministic
            - pkg: math/rand
              desc: the planner is deterministic
            - pkg: net
              desc: the planner does no I/O
            - pkg: os
              desc: the planner does no I/O
            - pkg: sync
              desc: the planner has no goroutines

        journal:
          list-mode: lax
          files: ["!$test", "**/source/internal/journal/**"]
          allow: [chunkline/source/internal/model]
          deny:
            - pkg: chunkline/
              desc: the journal stores entries and knows nothing of their use

        storage:
          list-mode: lax
          files: ["!$test", "**/storage/**"]
          allow: [chunkline/source/chunk, chunkline/source/retry, chunkline/storage$, chunkline/storage/internal]
          deny:
            - pkg: chunkline/
              desc: storage knows the record format, and no back end knows another
            - pkg: github.com/hashicorp/raft
              desc: storage knows no Raft
            - pkg: github.com/twmb/franz-go
              desc: storage knows no Kafka

        storagetest:
          list-mode: lax
          files: ["!$test"]
          deny:
            - pkg: chunkline/storage/storagetest
              desc: the contract is for the tests of back ends

        cluster:
          list-mode: lax
          files: ["!$test", "**/cluster/**"]
          allow: [chunkline/cluster]
          deny:
            - pkg: chunkline/
              desc: cluster replicates any state machine and knows no files
            - pkg: github.com/minio/minio-go
              desc: cluster knows no store
            - pkg: github.com/twmb/franz-go
              desc: cluster knows no Kafka

        coordinator:
          list-mode: lax
          files: ["!$test", "**/coordinator/**"]
          allow: [chunkline/cluster, chunkline/coordinator, chunkline/source/filter, chunkline/source/userfile, chunkline/source/chunk, chunkline/source/event, chunkline/source/roster]
          deny:
            - pkg: chunkline/
              desc: the coordinator builds on cluster and the formats only
            - pkg: github.com/minio/minio-go
              desc: only workers reach the store
            - pkg: github.com/twmb/franz-go
              desc: only senders and workers reach Kafka

        ledger:
          list-mode: lax
          files: ["!$test", "**/coordinator/internal/ledger/**", "**/coordinator/internal/leader/**"]
          deny:
            - pkg: chunkline/cluster
              desc: the ledger does not know how it is replicated
            - pkg: github.com/hashicorp/raft
              desc: the ledger does not know how it is replicated
            - pkg: crypto/rand
              desc: replicas must agree, so randomness comes in with a command
            - pkg: math/rand
              desc: replicas must agree, so randomness comes in with a command
            - pkg: net/http
              desc: the ledger does no I/O
            - pkg: net$
              desc: the ledger does no I/O
            - pkg: os
              desc: the ledger does no I/O
            - pkg: sync
              desc: the ledger has no goroutines

        ledgertest:
          list-mode: lax
          files: ["!$test", "!**/deploy/**"]
          deny:
            - pkg: chunkline/coordinator/ledgertest
              desc: only tests run the ledger outside a coordinator

        api:
          list-mode: lax
          files: ["!$test", "**/coordinator/api/**"]
          allow: [chunkline/coordinator/api, chunkline/source/userfile, chunkline/source/chunk, chunkline/source/event, chunkline/source/roster]
          deny:
            - pkg: chunkline/
              desc: clients of the coordinator must not link the service
            - pkg: github.com/hashicorp/raft
              desc: clients of the coordinator know no Raft

        worker:
          list-mode: lax
          files: ["!$test", "**/worker/**"]
          allow:
            - chunkline/coordinator/api
            - chunkline/source/userfile
            - chunkline/source/chunk
            - chunkline/source/event
            - chunkline/source/envelope
            - chunkline/source/kafka
            - chunkline/source/retry
            - chunkline/source/filter
            - chunkline/source/manifest
            - chunkline/source/roster
            - chunkline/source/sites
            - chunkline/source/trust
            - chunkline/storage$
            - chunkline/worker
          deny:
            - pkg: chunkline/
              desc: a worker reaches the coordinator through coordinator/api, senders through the formats, and stores through storage
            - pkg: github.com/hashicorp/raft
              desc: a worker knows no Raft

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
