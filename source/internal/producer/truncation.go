package producer

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"chunkline/source/internal/model"
	"chunkline/source/kafka"
)

// After an unclean leader election, Kafka may lack records that it has acknowledged. A worker cannot notice the
// loss of records that it never read, so the producer checks its own records whenever a partition gets a new
// leader epoch.

// truncation describes what a partition has lost of the records written up to LeaderEpoch: those from Offset on,
// and all those of an epoch after knownEpoch, which is the latest that the new leader's log has.
type truncation struct {
	model.Position
	knownEpoch int32
}

// TruncatedError means that Kafka has lost records which it had acknowledged.
type TruncatedError struct {
	topic       string
	truncations []truncation
}

func (e *TruncatedError) Error() string {
	var places []string
	for _, t := range e.truncations {
		places = append(places, fmt.Sprint("partition ", t.Partition))
	}
	return fmt.Sprintf("topic %q has lost records that it had acknowledged, as by an unclean leader election (%s), so their files must be sent again",
		e.topic, strings.Join(slices.Compact(places), ", "))
}

// Affects reports whether a record at one of the positions is among those lost.
func (e *TruncatedError) Affects(positions model.Positions) bool {
	return slices.ContainsFunc(positions, func(p model.Position) bool {
		return slices.ContainsFunc(e.truncations, func(t truncation) bool {
			return p.Partition == t.Partition && p.LeaderEpoch <= t.LeaderEpoch && (p.Offset >= t.Offset || p.LeaderEpoch > t.knownEpoch)
		})
	})
}

// mark is a record that is known to have been there under its position's leader epoch.
type mark struct {
	model.Position
	writtenIn int32 // that epoch, or an earlier one
}

// ackedRecords holds the acknowledged records whose loss the producer must detect.
type ackedRecords struct {
	mu   sync.Mutex
	last map[[2]int32]mark // by partition and leader epoch
}

func (w *ackedRecords) add(p model.Position) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.put(mark{p, p.LeaderEpoch})
}

func (w *ackedRecords) put(m mark) {
	if w.last == nil {
		w.last = map[[2]int32]mark{}
	}
	key := [2]int32{m.Partition, m.LeaderEpoch}
	if known, ok := w.last[key]; m.LeaderEpoch >= 0 && (!ok || known.Offset < m.Offset) {
		w.last[key] = m
	}
}

// carryOver notes that a partition's records of one leader epoch, up to an offset,
// are still there under a later one.
func (w *ackedRecords) carryOver(upTo model.Position, epoch int32) {
	w.mu.Lock()
	defer w.mu.Unlock()
	key := [2]int32{upTo.Partition, upTo.LeaderEpoch}
	if known, ok := w.last[key]; ok && known.Offset <= upTo.Offset {
		delete(w.last, key)
		known.LeaderEpoch = epoch
		w.put(known)
	}
}

func (w *ackedRecords) all() []mark {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.SortedFunc(maps.Values(w.last), func(a, b mark) int {
		return cmp.Or(cmp.Compare(a.Partition, b.Partition), cmp.Compare(a.LeaderEpoch, b.LeaderEpoch))
	})
}

// Track makes the producer fail with a *TruncatedError if Kafka loses records that an earlier producer wrote, just
// as it does for its own.
func (p *Producer) Track(positions model.Positions) {
	for _, position := range positions {
		p.acked.add(position)
	}
}

// Lost reports whether Kafka is known to have lost a record at one of the positions.
func (p *Producer) Lost(ctx context.Context, positions model.Positions) bool {
	var marks []mark
	for _, position := range positions {
		marks = append(marks, mark{position, position.LeaderEpoch})
	}
	found, _ := p.findTruncations(ctx, marks) // positions without an answer are checked again after Track
	return len(found) > 0
}

// checkTruncation fails the producer if records are lost. It returns an error if a leader did not answer.
func (p *Producer) checkTruncation(ctx context.Context) error {
	found, err := p.findTruncations(ctx, p.acked.all())
	if len(found) > 0 {
		p.fail(&TruncatedError{p.Topic.Name, found})
	}
	return err
}

// findTruncations asks the leaders with OffsetForLeaderEpoch. It skips a partition that has none or does not
// answer.
func (p *Producer) findTruncations(ctx context.Context, marks []mark) (found []truncation, unanswered error) {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	metadata := p.metadata.Load()
	for _, last := range marks {
		if last.Partition < 0 || int(last.Partition) >= len(metadata.Partitions) {
			continue
		}
		now := metadata.Partitions[last.Partition]
		if now.Leader < 0 || now.LeaderEpoch <= last.LeaderEpoch {
			continue
		}
		switch end, known, err := kafka.EndOfEpoch(ctx, p.client.Load(), p.Topic.Name, last.Partition, last.LeaderEpoch); {
		case err != nil:
			unanswered = err
		// An earlier leader that returns has other records at the same offsets.
		case end <= last.Offset, known < last.writtenIn:
			found = append(found, truncation{model.Position{Partition: last.Partition, LeaderEpoch: last.LeaderEpoch, Offset: end}, known})
		default:
			p.acked.carryOver(last.Position, now.LeaderEpoch)
		}
	}
	return found, unanswered
}

// A Produce response does not include the leader epoch, so the producer infers it from metadata. It must be right:
// an epoch that is too new hides a truncation, and one that is too old looks like a truncation.

// ack is an acknowledgement, with the leader and the epoch that were known when it came.
type ack struct {
	model.Position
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
func (p *Producer) resolveEpoch(a ack, done func(model.Position)) {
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
