// Package wan joins two network namespaces by a path whose delay, rate and loss act on
// IP packets, so that TCP's windows behave as they do over a long distance.
package wan

import (
	"io"
	"math/rand/v2"
	"sync"
	"time"
)

const (
	mtu = 1500
	// leastQueue is the time's worth of packets that a router holds, unless the round trip is longer.
	leastQueue = 50 * time.Millisecond
	// tick is how finely packets are released. A timer for each would cost a whole core.
	tick = 500 * time.Microsecond
)

// Shape describes a path. Each direction has the rate and the loss.
type Shape struct {
	RoundTrip time.Duration
	Rate      float64 // bytes of IP packets a second
	Loss      float64 // the share of packets that is dropped at random
}

// bottleneck is one direction's router, with a drop-tail queue, and the wire behind it.
type bottleneck struct {
	Shape
	free time.Time // when it has sent all that is queued
}

// admit returns when a packet that comes now reaches the other end, unless it is dropped.
func (b *bottleneck) admit(now time.Time, size int) (due time.Time, ok bool) {
	if b.free.Before(now) {
		b.free = now
	}
	if b.free.Sub(now) > max(b.RoundTrip, leastQueue) || rand.Float64() < b.Loss {
		return time.Time{}, false
	}
	b.free = b.free.Add(time.Duration(float64(size) / b.Rate * float64(time.Second)))
	return b.free.Add(b.RoundTrip / 2), true
}

type packet struct {
	data *[mtu]byte
	size int
	due  time.Time
}

// carry moves packets, one for each read, until reading fails.
func carry(to io.Writer, from io.Reader, shape Shape) {
	buffers := sync.Pool{New: func() any { return new([mtu]byte) }}
	underWay := make(chan packet, 1<<16) // more than any measured path holds
	go func() {
		defer close(underWay)
		for router := (bottleneck{Shape: shape}); ; {
			p, err := packet{data: buffers.Get().(*[mtu]byte)}, error(nil)
			if p.size, err = from.Read(p.data[:]); err != nil {
				return
			}
			var ok bool
			if p.due, ok = router.admit(time.Now(), p.size); ok {
				underWay <- p
			}
		}
	}()
	for p := range underWay {
		if early := time.Until(p.due); early > 0 {
			time.Sleep(max(early, tick))
		}
		_, _ = to.Write(p.data[:p.size]) // a packet that the other side refuses is lost
		buffers.Put(p.data)
	}
}
