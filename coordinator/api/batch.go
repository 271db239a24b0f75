package api

import (
	"slices"
	"time"

	"golang.org/x/time/rate"
	"google.golang.org/protobuf/proto"
)

const (
	// maxBatch keeps a log entry under the half mebibyte that Raft likes.
	maxBatch = 384 << 10
	// maxCalls batches may be under way. Ops that come meanwhile form the next,
	// so batches grow with the load and an idle worker waits for nothing.
	maxCalls = 2
	// A log entry, with its syncs on three nodes, costs as much as a hundred ops. So
	// once a burst of calls is spent, ops wait for the rate limiter unless shouldFlush says otherwise.
	callBurst    = 16
	callInterval = 50 * time.Millisecond
	flushOps     = 128
)

func newCallLimiter() *rate.Limiter { return rate.NewLimiter(rate.Every(callInterval), callBurst) }

// shouldFlush reports whether the queue should be sent now, without waiting for the rate limiter.
func (l *Link) shouldFlush() bool {
	return len(l.queue) >= flushOps || slices.ContainsFunc(l.queue, holdsMemory)
}

// holdsMemory reports whether megabytes of the worker's memory wait for an op. The later
// ops of whole files go along with the first ones of those that follow.
func holdsMemory(p *pending) bool {
	const large = 1 << 20
	return len(p.op.GetPart().GetReport().GetExtents()) > 0 || p.op.GetSegment() != nil ||
		p.op.GetWhole().GetReport().GetFile().GetSize() >= large
}

func (l *Link) enqueue(p *pending) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if p.op.GetConfirm() != nil {
		l.queue = slices.Insert(l.queue, 0, p) // its write's signature is running out
	} else {
		l.queue = append(l.queue, p)
	}
	if len(l.queue) == flushOps || holdsMemory(p) {
		select {
		case l.filled <- struct{}{}:
		default:
		}
	}
	if l.sending < maxCalls {
		l.sending++
		l.senders.Go(l.drain)
	}
}

func (l *Link) drain() {
	for batch := l.take(); len(batch) > 0; batch = l.take() {
		l.send(l.ctx, batch)
	}
}

// take returns the next batch. With an empty one the caller must stop sending.
func (l *Link) take() []*pending {
	l.mu.Lock()
	defer l.mu.Unlock()
	for len(l.queue) > 0 && !l.shouldFlush() && !l.limiter.Allow() {
		pause := time.After(time.Duration((1 - l.limiter.Tokens()) * float64(callInterval)))
		l.mu.Unlock()
		select {
		case <-pause:
		case <-l.filled:
		}
		l.mu.Lock()
	}
	n, size := 0, 0
	for ; n < len(l.queue); n++ {
		if size += proto.Size(l.queue[n].op); size > maxBatch && n > 0 {
			break
		}
	}
	if n == 0 {
		l.sending--
		return nil
	}
	batch := l.queue[:n:n]
	l.queue = append([]*pending(nil), l.queue[n:]...)
	return batch
}
