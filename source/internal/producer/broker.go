package producer

import (
	"errors"
	"net"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	// pipelined is how many requests a connection has in flight. The second keeps it
	// busy while the first one's answer travels.
	pipelined = 2
	// raiseAfter is how long a broker that has refused connections is not asked for more.
	raiseAfter = time.Minute
	idleAfter  = 10 * time.Second
)

// connection is a client that talks to one broker and only produces, so it has one socket.
type connection struct {
	client      *kgo.Client // nil until its first request
	requests    int
	established bool // it has had an answer
	used        time.Time
}

// broker is the connections to one broker, and the records that wait for them.
type broker struct {
	address     string
	queue       []*outgoing
	connections []*connection

	limit   int       // on connections, unless it is 0
	raiseAt time.Time // zero if the limit is for an outage, and ends with it
}

// pick returns a connection with room for a request, or nil. It prefers the earliest,
// so that those which are not needed fall idle.
func (b *broker) pick(wanted int) *connection {
	if b.limit > 0 {
		wanted = min(wanted, b.limit)
	}
	usable := b.connections[:min(len(b.connections), wanted)]
	for busy := range pipelined {
		if i := slices.IndexFunc(usable, func(c *connection) bool { return c.requests == busy }); i >= 0 {
			return usable[i]
		}
		if len(usable) < wanted {
			b.connections = append(b.connections, &connection{})
			return b.connections[len(usable)]
		}
	}
	return nil
}

// take removes about a request's worth of records from the queue, and one at least.
func (b *broker) take(bytes int64) []*outgoing {
	n := 1
	for bytes -= b.queue[0].size; n < len(b.queue) && b.queue[n].size <= bytes; n++ {
		bytes -= b.queue[n].size
	}
	taken := slices.Clone(b.queue[:n])
	clear(b.queue[:n])
	b.queue = b.queue[n:]
	return taken
}

// answered notes a request that went through.
func (b *broker) answered(c *connection, now time.Time) {
	c.established = true
	switch {
	case b.raiseAt.IsZero():
		b.limit = 0
	case now.After(b.raiseAt):
		b.limit, b.raiseAt = min(2*b.limit, MaxConnections), now.Add(raiseAfter)
	}
}

// failed takes a connection out of use. A broker at max.connections.per.ip closes a new one
// without a word. The limit then leaves some of what it allows to this host's other clients.
func (b *broker) failed(c *connection, err error, now time.Time) {
	i := slices.Index(b.connections, c)
	if i < 0 {
		return
	}
	b.connections = slices.Delete(b.connections, i, i+1)
	network, _ := errors.AsType[*net.OpError](err)
	unreachable := network != nil && (network.Op == "dial" || network.Timeout())
	switch left := len(b.connections); {
	case left == 0, unreachable && b.raiseAt.IsZero():
		b.limit, b.raiseAt = max(1, left), time.Time{}
	case !c.established && !unreachable:
		b.limit, b.raiseAt = max(1, left*3/4), now.Add(raiseAfter)
	}
}

// surplus takes the connections out of use that are idle or over the limit, and returns them.
func (b *broker) surplus(now time.Time) (surplus []*connection) {
	kept := b.connections[:0]
	for _, c := range b.connections {
		if c.requests == 0 && (now.Sub(c.used) > idleAfter || b.limit > 0 && len(kept) >= b.limit) {
			surplus = append(surplus, c)
		} else {
			kept = append(kept, c)
		}
	}
	clear(b.connections[len(kept):])
	b.connections = kept
	return surplus
}
