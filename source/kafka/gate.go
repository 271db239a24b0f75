package kafka

import (
	"context"
	"log/slog"
	"net"
	"os"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/time/rate"
)

// poolsShare is the part of the attempts that pools may make, so that the process's other clients seldom wait.
const poolsShare = 0.8

// Limits are what one process may ask of a Kafka service. A zero field is no limit.
type Limits struct {
	Connections int     // in all pools together, though each pool may have one
	Rate        float64 // attempts to connect in a second, by all clients
}

// Gate holds a process to its Limits. Every client waits at the gate before it connects. A pool asks it before it
// grows, and otherwise makes do with the connections that it has, so that no request waits for a new one.
type Gate struct {
	limits           Limits
	log              *slog.Logger
	attempts, growth *rate.Limiter
	logRate, logFull sync.Once

	mu     sync.Mutex
	pools  map[*Pool]int // the connections of each that has any
	pooled int           // their sum
}

// NewGate returns a gate for all clients of a process.
func NewGate(limits Limits, log *slog.Logger) *Gate {
	attempts, growth := rate.Inf, rate.Inf
	if limits.Rate > 0 {
		attempts, growth = rate.Limit(limits.Rate), rate.Limit(limits.Rate*poolsShare)
	}
	// A pool asks to grow only as answers come, so it may use at once what it was due in the last half second.
	burst := int(max(1, min(limits.Rate/2, MaxConnections)))
	return &Gate{limits: limits, log: log, attempts: rate.NewLimiter(attempts, 1), growth: rate.NewLimiter(growth, burst), pools: map[*Pool]int{}}
}

// gateOption is a client's option in which a Pool finds the gate.
type gateOption struct {
	kgo.Opt
	gate *Gate
}

// Dialer returns the option with which clients connect by dial, and clients and pools keep to the limits.
func (g *Gate) Dialer(dial func(ctx context.Context, network, address string) (net.Conn, error)) kgo.Opt {
	return gateOption{kgo.Dialer(func(ctx context.Context, network, address string) (net.Conn, error) {
		if err := g.Wait(ctx); err != nil {
			return nil, &net.OpError{Op: "dial", Net: network, Err: err}
		}
		return dial(ctx, network, address)
	}), g}
}

// gateOf returns nil if the options have no gate.
func gateOf(options []kgo.Opt) *Gate {
	for _, option := range options {
		if gated, ok := option.(gateOption); ok {
			return gated.gate
		}
	}
	return nil
}

// Wait returns when one more attempt to connect may be made. A nil gate never waits.
func (g *Gate) Wait(ctx context.Context) error {
	if g == nil || g.attempts.Wait(ctx) == nil {
		return nil
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return os.ErrDeadlineExceeded // the turn would come after the context's deadline
}

// idleAfter returns how long a pool keeps a connection that it does not use. Where attempts are scarce, opening it
// again would cost more than keeping it.
func (g *Gate) idleAfter() time.Duration {
	if g == nil || g.limits.Rate == 0 {
		return 10 * time.Second
	}
	return 2 * time.Minute
}

// share returns the most connections that a pool should have: an equal part of the limit.
func (g *Gate) share() int {
	if g == nil || g.limits.Connections == 0 {
		return MaxConnections
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	return max(1, g.limits.Connections/max(1, len(g.pools)))
}

// admit reports whether a pool may add a connection, and counts it if so.
func (g *Gate) admit(p *Pool) bool {
	if g == nil {
		return true
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	switch limit := g.limits.Connections; {
	case g.pools[p] == 0:
	case limit > 0 && (g.pooled >= limit || g.pools[p] >= limit/len(g.pools)):
		g.logFull.Do(func() {
			g.log.Info("keeping to the limit on connections to Kafka, so the link may not be filled", "connections", limit)
		})
		return false
	case !g.growth.Allow():
		g.logRate.Do(func() {
			g.log.Info("adding connections to Kafka slowly, to keep to the limit on attempts", "per_second", g.limits.Rate)
		})
		return false
	}
	g.pools[p]++
	g.pooled++
	return true
}

// leave notes that a pool has given up a connection.
func (g *Gate) leave(p *Pool) {
	if g == nil {
		return
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.pooled--
	if g.pools[p]--; g.pools[p] == 0 {
		delete(g.pools, p)
	}
}
