// Package ledgertest lets tests outside the coordinator run its ledger without Raft.
package ledgertest

import (
	"chunkline/coordinator/internal/leader"
	"chunkline/coordinator/internal/ledger"
)

// Ledger is the replicated state, and Leader what the leading coordinator knows beside it.
type (
	Ledger = ledger.Ledger
	Leader = leader.Leader
)

// These make an empty ledger, one from a snapshot, and a term.
var (
	New       = ledger.New
	Restore   = ledger.Restore
	NewLeader = leader.New
)
