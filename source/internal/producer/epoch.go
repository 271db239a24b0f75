package producer

import (
	"sync"
	"sync/atomic"
)

// An acknowledgement does not tell its leader epoch. One that is taken to be too new hides a
// truncation, and one that is too old passes for one.

// ack is an acknowledgement, with the leader and the epoch that were known when it came.
type ack struct {
	Position
	leader int32
}

// rechecks are the acknowledgements that wait for fresh metadata.
type rechecks struct {
	running sync.WaitGroup
	asking  sync.Mutex
	after   atomic.Int64 // how many connections had broken when it was last asked for
}

// locate calls done with a record's position. After a broken connection the leader may have
// restarted under a new epoch, so it asks first. It does not wait for that, or the
// acknowledgements behind this one would be given whichever leader came next.
func (p *Producer) locate(a ack, done func(Position)) {
	finish := func() {
		p.probing.Lock() // or a probe might carry the epoch's records over without this one
		if layout := p.layout.Load(); int(a.Partition) < len(layout.Partitions) && layout.Partitions[a.Partition].Leader == a.leader {
			a.LeaderEpoch = max(a.LeaderEpoch, layout.Partitions[a.Partition].LeaderEpoch)
		}
		p.written.add(a.Position)
		p.probing.Unlock()
		done(a.Position)
	}
	r, breaks := &p.rechecks, p.link.breaks.Load()
	if r.after.Load() >= breaks {
		finish()
		return
	}
	r.running.Go(func() {
		r.asking.Lock()
		if latest := p.link.breaks.Load(); r.after.Load() < breaks {
			_ = p.probe(p.life) // without an answer, the epoch stays as it was known
			r.after.Store(latest)
		}
		r.asking.Unlock()
		finish()
	})
}
