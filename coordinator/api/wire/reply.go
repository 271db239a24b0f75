package wire

import (
	"errors"
	"fmt"
)

// ErrNewEpoch means that the ledger is not the one that the worker joined.
var ErrNewEpoch = errors.New("the ledger has a new epoch")

// Refusal is an op that the coordinator will not apply, however often it is sent.
type Refusal struct{ Reason string }

func (r *Refusal) Error() string { return "the coordinator refuses: " + r.Reason }

// Result returns the result of the submission's ith op.
func (r *Reply) Result(s *Submission, i int) (*Result, error) {
	switch {
	case s.Epoch != "" && r.Epoch != s.Epoch:
		return nil, ErrNewEpoch
	case len(r.Results) != len(s.Ops):
		return nil, fmt.Errorf("the coordinator gave %d results for %d ops", len(r.Results), len(s.Ops))
	case r.Results[i].Refusal != "":
		return nil, &Refusal{r.Results[i].Refusal}
	}
	return r.Results[i], nil
}

// The reasons of a gap. Log entries hold these values as codes, so they never change.
const (
	GapDeleted   = "deleted before they were read, by retention or by hand"
	GapTruncated = "the partition is shorter than it was"
	// GapDiverged is a truncation that was found by its leader epoch.
	GapDiverged  = "its log was truncated, as by an unclean leader election"
	GapRecreated = "the topic was deleted and made again"
)

// HeaderForwarded marks a request that a follower has passed to the leader, which must
// not pass it on, and the answer to it, so that the caller can go to the leader itself.
const HeaderForwarded = "Chunkline-Forwarded"
