package simulation

import (
	"fmt"

	"chunkline/coordinator/api"
	"chunkline/coordinator/api/wire"
	"chunkline/source/chunk"
	"chunkline/worker/internal/record"
)

// open returns a record as a worker reads it now. Until trustAt, the first path's sender is
// not in the trust file, and the key for the second path is missing.
func (w *world) open(r *logRecord) record.Record {
	if w.now >= w.trustAt || r.generation == nil || r.Chunk.Path > "p1" {
		return r.Record
	}
	fault, refusal := &chunk.Error{Header: "encrypt.keys", Index: -1}, &record.Refusal{Named: &r.Chunk.File, Retryable: true}
	if refusal.Untrusted = r.Chunk.Path == "p0"; !refusal.Untrusted {
		fault.Generation = &r.Chunk.Generation
	}
	return record.Record{Offset: r.Offset, LeaderEpoch: r.LeaderEpoch, Fault: fault, Refusal: refusal}
}

// retryDeadLetters is an operator who keeps retrying, also before that can help.
func (c *coordinator) retryDeadLetters() bool {
	if c.leader == nil {
		return true
	}
	op := &wire.Retry{}
	for _, p := range c.leader.DeadLetters(c.ledger).Partitions {
		if c.seen["refused again"] += len(p.Refused); len(p.Gone) > 0 {
			c.failf("a retry missed %v of partition %d", p.Gone, p.Partition)
		}
		if offsets := api.SetOf(p.Retryable); len(offsets) > 0 {
			op.Partitions = append(op.Partitions, &wire.Retry_Partition{Topic: p.Topic, Number: p.Partition, Offsets: offsets})
		}
	}
	if len(op.Partitions) > 0 {
		c.saw("dead letters retried")
		c.commit(&wire.Submission{Ops: []*wire.Op{{Kind: &wire.Op_Retry{Retry: op}}}})
	}
	return true
}

// unretried says which dead letters have yet to be read again, or nothing.
func (c *coordinator) unretried() string {
	if c.trustAt == 0 || c.leader == nil {
		return ""
	}
	for _, p := range c.leader.DeadLetters(c.ledger).Partitions {
		if len(p.Retryable)+len(p.Queued) > 0 {
			return fmt.Sprintf("dead letters wait: %+v", p)
		}
	}
	return ""
}
