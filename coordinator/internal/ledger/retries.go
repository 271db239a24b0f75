package ledger

import (
	"math"
	"slices"

	"chunkline/coordinator/api"
	"chunkline/coordinator/api/wire"
	"chunkline/coordinator/internal/ledger/internal/state"
	"chunkline/coordinator/internal/reason"
)

// A record that was refused for want of a key or a trust entry stays in Kafka, and an
// operator can have it read again. The ledger knows roughly where such records lie, and the
// dead-letter topic knows exactly. So the operator's command names the offsets, the ledger
// queues them, and the heartbeats hand them to the worker that owns the partition.

const (
	// maxRetryable bounds the runs of retryable offsets in a partition, however many records are forged.
	maxRetryable = 64
	// maxOutcome bounds the runs of a retry's refused or deleted records.
	maxOutcome = 4096
)

func addRetryable(p *state.Partition, offsets wire.Ranges) {
	p.Retryable = coarsen(wire.Ranges(p.Retryable).Union(offsets), maxRetryable)
}

// coarsen fills the narrowest gaps of a set until it has at most so many runs.
func coarsen(set wire.Ranges, runs int) wire.Ranges {
	if len(set) <= 2*runs {
		return set
	}
	var widths []int64
	for i := 2; i < len(set); i += 2 {
		widths = append(widths, set[i]-set[i-1])
	}
	slices.Sort(widths)
	excess := len(set)/2 - runs
	widest := widths[excess-1]
	ties := excess - slices.Index(widths, widest) // how many gaps of that very width are filled
	coarse := wire.Ranges{set[0]}
	for i := 2; i < len(set); i += 2 {
		switch width := set[i] - set[i-1]; {
		case width < widest:
		case width == widest && ties > 0:
			ties--
		default:
			coarse = append(coarse, set[i-1], set[i])
		}
	}
	return append(coarse, set.End())
}

// forgetDeadLetters is for a partition whose records from an offset on are gone, and others take their place.
func forgetDeadLetters(p *state.Partition, from int64) {
	p.Counted, p.Retryable = min(p.Counted, from), wire.Ranges(p.Retryable).Without(from, math.MaxInt64)
}

func (l *Ledger) findPartition(topic string, number int32) *state.Partition {
	if i, known := l.searchPartition(&wire.Partition{Topic: topic, Number: number}); known {
		return l.head.Partitions[i]
	}
	return nil
}

// retry queues offsets, or says why it does not.
func (l *Ledger) retry(op *wire.Retry) (refusal string) {
	for _, asked := range op.Partitions {
		if len(l.findPartition(asked.Topic, asked.Number).GetRetry().GetQueued()) > 0 {
			return reason.RetryUnderWay
		}
	}
	for _, asked := range op.Partitions {
		if p := l.findPartition(asked.Topic, asked.Number); p != nil {
			p.Retry = &state.Retry{Serial: p.Retry.GetSerial() + 1, Queued: wire.Ranges(asked.Offsets).Intersect(p.Retryable)}
			p.Retryable = coarsen(wire.Ranges(p.Retryable).Minus(asked.Covers).Minus(asked.Offsets), maxRetryable)
		}
	}
	l.wake(l.paths.markers)
	return ""
}

func (l *Ledger) retried(op *wire.Retried) {
	p := l.findPartition(op.Partition.Topic, op.Partition.Number)
	r := p.GetRetry()
	if r == nil || r.Serial != op.Serial {
		return
	}
	done := wire.Ranges(r.Queued).Intersect(wire.Ranges(nil).With(0, op.End))
	refused := done.Intersect(op.Refused)
	addRetryable(p, refused.Intersect(op.Retryable))
	r.Refused = coarsen(wire.Ranges(r.Refused).Union(refused), maxOutcome)
	r.Gone = coarsen(wire.Ranges(r.Gone).Union(done.Intersect(op.Gone)), maxOutcome)
	if l.v4() {
		for first, end := range done.Intersect(op.Gone).Runs() {
			addMissed(p, first, end)
		}
	}
	r.Queued = wire.Ranges(r.Queued).Minus(done)
	l.wakeReaders(p)
}

// isRetried reports whether one of the records at an origin is being read again at an operator's request.
func (l *Ledger) isRetried(o *wire.Origin) bool {
	queued := wire.Ranges(l.findPartition(o.GetTopic(), o.GetPartition()).GetRetry().GetQueued())
	return l.v4() && len(queued.Intersect(wire.Ranges{o.GetFirst(), o.GetLast() + 1})) > 0
}

// Retries returns what is left to retry in the given partitions.
func (l *Ledger) Retries(readings []*wire.Beat_Reading) (retries []*wire.Retry_Partition) {
	for _, reading := range readings {
		if r := l.findPartition(reading.Topic, reading.Partition).GetRetry(); len(r.GetQueued()) > 0 {
			retries = append(retries, &wire.Retry_Partition{Topic: reading.Topic, Number: reading.Partition, Offsets: slices.Clone(r.Queued), Serial: r.Serial})
		}
	}
	return retries
}

// DeadLetters describes the partitions that have had retryable dead letters.
func (l *Ledger) DeadLetters() api.DeadLetters {
	list := api.DeadLetters{Partitions: []api.DeadLetterPartition{}}
	for _, p := range l.head.Partitions {
		if len(p.Retryable) == 0 && p.Retry == nil || !slices.Contains(l.head.Pipeline.GetTopics(), p.Partition.Topic) {
			continue
		}
		list.Partitions = append(list.Partitions, api.DeadLetterPartition{
			Topic: p.Partition.Topic, Partition: p.Partition.Number, Retryable: api.ShowRanges(p.Retryable),
			Queued: api.ShowRanges(p.Retry.GetQueued()), Refused: api.ShowRanges(p.Retry.GetRefused()), Gone: api.ShowRanges(p.Retry.GetGone()),
		})
	}
	return list
}
