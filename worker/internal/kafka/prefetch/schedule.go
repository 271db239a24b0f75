package prefetch

import (
	"cmp"
	"slices"
	"time"

	"chunkline/source/kafka"
)

const (
	// requestBytes is what a request aims at: one chunk of the usual size.
	requestBytes = 1 << 20
	// pollBytes is what a poll may bring beyond its first batch. One connection moves it in a round trip.
	pollBytes = 96 << 10
	// turnBytes is how much of a partition is requested before the next one. It is a few
	// stripes, since each turn that ends within a stripe leaves that one waiting in memory.
	turnBytes = 48 << 20

	// queueTime is how long a request may take beyond its round trips before the link counts as full.
	queueTime = 3 * time.Second
	// requestTrips is the round trips of a request on a new connection to a broker with default settings.
	requestTrips = 16
)

// sizeEstimate is the sizes in recent answers. Kafka counts offsets and limits bytes, and does not
// tell how the two relate.
type sizeEstimate struct {
	offset, offsetsInBatch int64 // on average: the bytes of the one, and the number of the other
	batch                  int64 // about the largest
}

func (e sizeEstimate) after(batches []batch) sizeEstimate {
	var bytes int64
	e.batch -= e.batch / 8
	for _, b := range batches {
		bytes += int64(len(b.data))
		e.batch = max(e.batch, int64(len(b.data)))
	}
	offsets := max(1, batches[len(batches)-1].end-batches[0].first)
	e.offset, e.offsetsInBatch = max(1, bytes/offsets), max(1, offsets/int64(len(batches)))
	return e
}

// oneBatch reports whether a request has room for no second batch.
func (e sizeEstimate) oneBatch() bool { return e.offset*e.offsetsInBatch > requestBytes/2 }

// offsets returns how many one request is for.
func (e sizeEstimate) offsets() int64 {
	if e.oneBatch() {
		return e.offsetsInBatch
	}
	return (requestBytes + e.offset/2) / e.offset
}

// limit returns the bytes to ask for. A broker always sends the first batch whole, and fills
// up to the limit with the beginning of another, which is wasted.
func (e sizeEstimate) limit(offsets int64) int64 {
	if offsets == 1 || e.oneBatch() {
		return 1
	}
	bytes := min(offsets, e.offsets()) * e.offset
	return bytes + bytes/32
}

// window is a congestion window: how many requests may be in flight. It grows while they are answered soon, so
// that a slow link is not shared among more than it can carry before they time out.
type window struct {
	fixed          int // the connections that were asked for, or 0
	slow           time.Duration
	size, inFlight int
}

func newWindow(fixed int, roundTrip time.Duration) window {
	return window{fixed: fixed, slow: queueTime + requestTrips*roundTrip, size: 2}
}

func (w *window) connections() int {
	if w.fixed > 0 {
		return w.fixed
	}
	return min(w.size, kafka.MaxAutoConnections)
}

func (w *window) adjust(bytes int, took time.Duration, throttled bool) {
	const growth = 7 // so a full window becomes eight times as large
	switch {
	case took > w.slow || throttled:
		w.size = max(1, w.size-1)
	case bytes > pollBytes:
		w.size = min(w.size+growth, 2*max(w.fixed, kafka.MaxAutoConnections))
	}
}

// poll long-polls the broker for the partitions that have nothing to fetch. Its answer
// also tells where each of them ends.
func (b *broker) poll() {
	b.pollDue = false
	var idle []*partition
	for _, p := range b.partitions {
		if p.wanted && len(p.spans) == 0 && p.backlog() <= 0 {
			idle = append(idle, p)
		}
	}
	if b.polling || len(idle) == 0 {
		return
	}
	c := b.pool.Acquire(b.window.connections())
	if b.pollDue = c == nil; b.pollDue {
		return
	}
	spans := map[*partition]*span{}
	for _, p := range idle {
		spans[p] = &span{from: p.position, to: p.position}
		p.polled = true
	}
	b.polling = true
	b.send(c, spans, pollBytes, func() {
		b.polling = false
		for _, p := range idle {
			p.polled = false
		}
	})
}

// dispatch requests spans while there is room for them.
func (b *broker) dispatch() {
	share := b.f.share(b)
	held := b.held(share)
	for b.window.inFlight < b.window.size {
		p, s := b.choose()
		if p == nil {
			return
		}
		sizes := cmp.Or(p.sizes, b.sizes)
		limit := sizes.limit(s.to - s.from)
		size := max(limit, sizes.batch, requestBytes)
		// The client can free no memory while it lacks the first span.
		fits := held+size <= share && b.f.makeRoom(size, share)
		if !fits && (b.window.inFlight > 0 || s.from > p.position || b.ready()) {
			return
		}
		c := b.pool.Acquire(b.window.connections())
		if c == nil {
			return
		}
		if s.from == p.next() {
			p.spans = append(p.spans, s)
			b.chargeTurn(p, size)
		}
		s.requested, s.size = true, size
		held += size
		b.window.inFlight++
		b.send(c, map[*partition]*span{p: s}, limit, func() { b.window.inFlight-- })
	}
}

// held returns the bytes in memory or on their way. It first drops those of paused
// partitions if they crowd out the others.
func (b *broker) held(share int64) (bytes int64) {
	var unwanted int64
	for _, p := range b.partitions {
		if size := p.held(); p.wanted {
			bytes += size
		} else if unwanted+size <= share*3/4 {
			unwanted += size
		} else {
			p.spans = nil
		}
	}
	return bytes + unwanted
}

// bytes returns what is in memory or on its way.
func (b *broker) bytes() (bytes int64) {
	for _, p := range b.partitions {
		bytes += p.held()
	}
	return bytes
}

// shed drops spans that the client would read last until it has freed the given bytes, and
// returns how many it has. It cannot free a span that is on its way.
func (b *broker) shed(bytes int64) (freed int64) {
	for _, p := range slices.Backward(b.partitions) {
		for last := len(p.spans) - 1; last > 0 && freed < bytes && !p.spans[last].requested; last-- {
			freed += p.spans[last].size
			p.spans = slices.Delete(p.spans, last, last+1)
		}
	}
	return freed
}

func (b *broker) ready() bool {
	return slices.ContainsFunc(b.partitions, func(p *partition) bool { return p.wanted && len(p.spans) > 0 && p.spans[0].fetched })
}

// choose returns the span to request next: one that others wait behind, or a partition's
// whole backlog, so that small files pass large ones, or the next of the one whose turn it is.
func (b *broker) choose() (chosen *partition, _ *span) {
	offsets := func(p *partition) int64 { return cmp.Or(p.sizes, b.sizes).offsets() }
	for _, p := range b.partitions {
		if !p.wanted || p.polled {
			continue
		}
		if s := p.missing(); s != nil {
			return p, s
		}
		if p.backlog() > 0 && (chosen == nil || p.backlog() <= offsets(p)) {
			chosen = p
		}
	}
	if chosen == nil {
		return nil, nil
	}
	return chosen, &span{from: chosen.next(), to: chosen.next() + min(offsets(chosen), chosen.backlog())}
}

// chargeTurn counts bytes against the current round-robin turn, and moves p to the back once the turn is used up.
func (b *broker) chargeTurn(p *partition, bytes int64) {
	if b.turn += bytes; b.turn >= turnBytes {
		b.turn = 0
		b.forget(p)
		b.partitions = append(b.partitions, p)
	}
}
