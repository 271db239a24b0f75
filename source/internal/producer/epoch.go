package producer

import (
	"sync"
	"sync/atomic"
)

// A Produce response does not include the leader epoch, so the producer infers it from metadata. It must be right:
// an epoch that is too new hides a truncation, and one that is too old looks like a truncation.

// ack is an acknowledgement, with the leader and the epoch that were known when it came.
type ack struct {
	Position
	leader int32
}

// rechecks tracks the acknowledgements that wait for fresh metadata before they are given a leader epoch.
type rechecks struct {
	running sync.WaitGroup
	mu      sync.Mutex
	after   atomic.Int64 // link.failures at the time of the last metadata request
}

// resolveEpoch calls done with a record's position, leader epoch included. After a broken connection the leader
// may have restarted under a new epoch, so it first fetches metadata. It does so in the background: if it blocked,
// the acknowledgements queued behind this one would be attributed to whichever leader came next.
func (p *Producer) resolveEpoch(a ack, done func(Position)) {
	finish := func() {
		p.probing.Lock() // or a probe might carry the epoch's records over without this one
		if metadata := p.metadata.Load(); int(a.Partition) < len(metadata.Partitions) && metadata.Partitions[a.Partition].Leader == a.leader {
			a.LeaderEpoch = max(a.LeaderEpoch, metadata.Partitions[a.Partition].LeaderEpoch)
		}
		p.acked.add(a.Position)
		p.probing.Unlock()
		done(a.Position)
	}
	r, failures := &p.rechecks, p.link.failures.Load()
	if r.after.Load() >= failures {
		finish()
		return
	}
	r.running.Go(func() {
		r.mu.Lock()
		if latest := p.link.failures.Load(); r.after.Load() < failures {
			_ = p.probe(p.ctx) // without an answer, the epoch stays as it was known
			r.after.Store(latest)
		}
		r.mu.Unlock()
		finish()
	})
}
