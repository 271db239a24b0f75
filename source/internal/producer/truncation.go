package producer

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"chunkline/source/partitions"
)

// After an unclean leader election, Kafka may lack records that it has acknowledged.
// No worker can tell of those that it had not read, so the producer checks its own
// whenever a partition gets a new leader epoch.

// Position is where Kafka had a record under some leader epoch.
type Position struct {
	Partition   int32 `json:"partition"`
	LeaderEpoch int32 `json:"leader_epoch"` // negative if the broker tells none
	Offset      int64 `json:"offset"`
}

// Positions holds the last of some records for each partition and leader epoch.
// That is enough, since a truncation removes the end of a log.
type Positions []Position

// With returns the positions with one more. It leaves the receiver as it is.
func (ps Positions) With(p Position) Positions {
	i := slices.IndexFunc(ps, func(q Position) bool { return q.Partition == p.Partition && q.LeaderEpoch == p.LeaderEpoch })
	switch {
	case p.LeaderEpoch < 0 || i >= 0 && ps[i].Offset >= p.Offset:
		return ps
	case i < 0:
		return append(slices.Clip(ps), p)
	}
	return slices.Replace(slices.Clone(ps), i, i+1, p)
}

// TruncatedError means that Kafka has lost records which it had acknowledged.
type TruncatedError struct {
	topic string
	// ends are the first offsets lost, of records of those leader epochs or earlier ones.
	ends []Position
}

func (e *TruncatedError) Error() string {
	var places []string
	for _, end := range e.ends {
		places = append(places, fmt.Sprintf("partition %d from offset %d", end.Partition, end.Offset))
	}
	return fmt.Sprintf("topic %q has lost records that it had acknowledged, as by an unclean leader election (%s), so their files must be sent again",
		e.topic, strings.Join(slices.Compact(places), ", "))
}

// Took reports whether a record at one of the positions is among those lost.
func (e *TruncatedError) Took(positions Positions) bool {
	return slices.ContainsFunc(positions, func(p Position) bool {
		return slices.ContainsFunc(e.ends, func(end Position) bool {
			return p.Partition == end.Partition && p.LeaderEpoch <= end.LeaderEpoch && p.Offset >= end.Offset
		})
	})
}

// written is the positions that a producer answers for.
type written struct {
	mu   sync.Mutex
	last map[[2]int32]Position // by partition and leader epoch
}

func (w *written) add(p Position) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.put(p)
}

func (w *written) put(p Position) {
	if w.last == nil {
		w.last = map[[2]int32]Position{}
	}
	key := [2]int32{p.Partition, p.LeaderEpoch}
	if known, ok := w.last[key]; p.LeaderEpoch >= 0 && (!ok || known.Offset < p.Offset) {
		w.last[key] = p
	}
}

// carryOver notes that a partition's records of one leader epoch, up to an offset,
// are still there under a later one.
func (w *written) carryOver(upTo Position, epoch int32) {
	w.mu.Lock()
	defer w.mu.Unlock()
	key := [2]int32{upTo.Partition, upTo.LeaderEpoch}
	if known, ok := w.last[key]; ok && known.Offset <= upTo.Offset {
		delete(w.last, key)
		w.put(Position{known.Partition, epoch, known.Offset})
	}
}

func (w *written) all() Positions {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.SortedFunc(maps.Values(w.last), func(a, b Position) int {
		return cmp.Or(cmp.Compare(a.Partition, b.Partition), cmp.Compare(a.LeaderEpoch, b.LeaderEpoch))
	})
}

// Guard has the producer fail with a *TruncatedError if records that an earlier one
// wrote are lost, as it does for its own.
func (p *Producer) Guard(positions Positions) {
	for _, position := range positions {
		p.written.add(position)
	}
}

// Lost reports whether Kafka is known to have lost a record at one of the positions.
func (p *Producer) Lost(ctx context.Context, positions Positions) bool {
	return len(p.findTruncations(ctx, positions)) > 0
}

func (p *Producer) checkWritten(ctx context.Context) {
	if ends := p.findTruncations(ctx, p.written.all()); len(ends) > 0 {
		p.fail(&TruncatedError{p.Topic.Name, ends})
	}
}

// findTruncations passes over a partition that does not answer. The next probe asks again.
func (p *Producer) findTruncations(ctx context.Context, positions Positions) (ends []Position) {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	layout := p.layout.Load()
	for _, last := range positions {
		if last.Partition < 0 || int(last.Partition) >= len(layout.Partitions) {
			continue
		}
		now := layout.Partitions[last.Partition]
		if now.Leader < 0 || now.LeaderEpoch <= last.LeaderEpoch {
			continue
		}
		switch end, err := partitions.EndOfEpoch(ctx, p.client.Load(), p.Topic.Name, last.Partition, last.LeaderEpoch); {
		case err != nil:
		case end <= last.Offset:
			ends = append(ends, Position{last.Partition, last.LeaderEpoch, end})
		default:
			p.written.carryOver(last, now.LeaderEpoch)
		}
	}
	return ends
}
