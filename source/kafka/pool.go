package kafka

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	// MaxConnections is the most connections to one broker that can be asked for.
	MaxConnections = 256
	// MaxAutoConnections is the most that are opened when the user sets no number.
	MaxAutoConnections = 64

	// pipelined is how many requests a connection has in flight. The second keeps it
	// busy while the first one's answer travels.
	pipelined = 2
	// raiseAfter is how long a broker that has refused connections is not asked for more.
	raiseAfter = time.Minute
	// aliveFor is how long after an answer a broker is taken to be up.
	aliveFor = 2 * time.Second
)

// Conn is a client that sends one kind of request to one broker, so it has one socket.
type Conn struct {
	client      *kgo.Client
	err         error // why there is no client
	requests    int
	established bool // it has had an answer
	used        time.Time
}

// Request sends a request to the broker. Unlike the methods of Pool, it may be called concurrently.
func (c *Conn) Request(ctx context.Context, request kmsg.Request) (kmsg.Response, error) {
	if c.err != nil {
		return nil, c.err
	}
	return c.client.SeedBrokers()[0].Request(ctx, request)
}

// Pool is the connections to one broker. It is not safe for concurrent use.
type Pool struct {
	Address string
	Options []kgo.Opt
	Log     *slog.Logger

	conns      []*Conn
	closing    sync.WaitGroup
	answeredAt time.Time

	limit   int       // on connections, unless it is 0
	raiseAt time.Time // zero if the limit is for an outage, and ends with it

	loggedLimit, loggedQuota bool
}

// Acquire returns one of at most wanted connections, or nil if none has room for a request. It prefers the oldest,
// so that connections which are not needed become idle and are closed.
func (p *Pool) Acquire(wanted int) *Conn {
	if p.limit > 0 {
		wanted = min(wanted, p.limit)
	}
	gate := gateOf(p.Options)
	usable := p.conns[:min(len(p.conns), wanted, gate.share())]
	for busy := range pipelined {
		if i := slices.IndexFunc(usable, func(c *Conn) bool { return c.requests == busy }); i >= 0 {
			usable[i].requests++
			return usable[i]
		}
		if busy == 0 && len(p.conns) < wanted && gate.admit(p) {
			c := &Conn{requests: 1}
			idle := kgo.ConnIdleTimeout(gate.idleAfter() + 20*time.Second) // so that CloseIdle comes first, unless Options say otherwise
			c.client, c.err = kgo.NewClient(slices.Concat([]kgo.Opt{idle}, p.Options, []kgo.Opt{kgo.SeedBrokers(p.Address)})...)
			p.conns = append(p.conns, c)
			return c
		}
	}
	return nil
}

// Release takes a connection back with the outcome of its request.
func (p *Pool) Release(c *Conn, response kmsg.Response, err error) {
	c.requests, c.used = c.requests-1, time.Now()
	if err != nil {
		p.failed(c, err)
	} else {
		p.answered(c)
		p.logLimits(response)
	}
	if c.requests == 0 && !slices.Contains(p.conns, c) {
		p.close(c)
	}
	p.CloseIdle()
}

func (p *Pool) answered(c *Conn) {
	c.established, p.answeredAt = true, c.used
	switch {
	case p.raiseAt.IsZero():
		p.limit = 0
	case c.used.After(p.raiseAt):
		p.limit, p.raiseAt = min(2*p.limit, MaxConnections), c.used.Add(raiseAfter)
	}
}

// failed takes a connection out of use. A broker at max.connections.per.ip closes a new connection without an
// error code, and one at max.connections or over its rate of new connections lets it time out while it answers on the
// others. The pool then limits itself to three quarters of what it has, leaving room for this host's other clients.
func (p *Pool) failed(c *Conn, err error) {
	i := slices.Index(p.conns, c)
	if i < 0 {
		return
	}
	p.conns = slices.Delete(p.conns, i, i+1)
	gateOf(p.Options).leave(p)
	network, _ := errors.AsType[*net.OpError](err)
	unreachable := network != nil && (network.Op == "dial" || network.Timeout())
	if unreachable && network.Timeout() && !c.established && c.used.Sub(p.answeredAt) < aliveFor {
		unreachable = false
	}
	switch left := len(p.conns); {
	case left == 0, unreachable && p.raiseAt.IsZero():
		p.limit, p.raiseAt = max(1, left), time.Time{}
	case !c.established && !unreachable:
		p.limit, p.raiseAt = max(1, left*3/4), c.used.Add(raiseAfter)
	}
}

// logLimits logs, once for each, that the broker limits connections or throttles this client.
func (p *Pool) logLimits(response kmsg.Response) {
	if !p.raiseAt.IsZero() && !p.loggedLimit {
		p.loggedLimit = true
		p.Log.Warn("the broker refuses further connections, as at max.connections.per.ip, so the link may not be filled", "broker", p.Address, "connections", p.limit)
	}
	if r, ok := response.(kmsg.ThrottleResponse); ok && !p.loggedQuota {
		if millis, _ := r.Throttle(); millis > 0 {
			p.loggedQuota = true
			p.Log.Info("the broker throttles this client to its quota", "broker", p.Address)
		}
	}
}

// Empty reports whether no connection is open or being opened.
func (p *Pool) Empty() bool { return len(p.conns) == 0 }

// CloseIdle closes the connections that have long been unused, or are over the limit.
func (p *Pool) CloseIdle() {
	gate := gateOf(p.Options)
	kept, most := 0, min(gate.share(), cmp.Or(p.limit, MaxConnections))
	p.conns = slices.DeleteFunc(p.conns, func(c *Conn) bool {
		if c.requests == 0 && (time.Since(c.used) > gate.idleAfter() || kept >= most) {
			gate.leave(p)
			p.close(c)
			return true
		}
		kept++
		return false
	})
}

// Close closes all connections, which must all have been released.
func (p *Pool) Close() {
	for _, c := range p.conns {
		gateOf(p.Options).leave(p)
		p.close(c)
	}
	p.conns = nil
	p.closing.Wait()
}

func (p *Pool) close(c *Conn) {
	if c.client != nil {
		p.closing.Go(c.client.Close)
	}
}
