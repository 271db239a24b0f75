package kafka

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// gatedPools returns pools behind one gate. They send no request, so they never connect.
func gatedPools(t *testing.T, limits Limits, n int) (pools []*Pool) {
	log := slog.New(slog.DiscardHandler)
	options := []kgo.Opt{kgo.DisableClientMetrics(), NewGate(limits, log).Dialer(func(context.Context, string, string) (net.Conn, error) {
		return nil, errors.ErrUnsupported
	})}
	for range n {
		p := &Pool{Address: "127.0.0.1:1", Options: options, Log: log}
		t.Cleanup(p.Close)
		pools = append(pools, p)
	}
	return pools
}

// load fills a pool with requests and answers them all. It returns the connections that the pool then has.
func load(p *Pool) int {
	var busy []*Conn
	for c := p.Acquire(MaxAutoConnections); c != nil; c = p.Acquire(MaxAutoConnections) {
		busy = append(busy, c)
	}
	for _, c := range busy {
		p.Release(c, nil, nil)
	}
	return len(p.conns)
}

func TestBrokersShareTheLimitOnConnections(t *testing.T) {
	pools := gatedPools(t, Limits{Connections: 12}, 3)
	for i, step := range []struct{ pool, want int }{{0, 12}, {1, 1}, {2, 1}, {0, 4}, {1, 4}, {2, 4}, {0, 4}} {
		if got := load(pools[step.pool]); got != step.want {
			t.Errorf("step %d: pool %d has %d connections, want %d", i, step.pool, got, step.want)
		}
	}
	pools[1].Close()
	pools[2].Close()
	if got := load(pools[0]); got != 12 {
		t.Errorf("the last pool has %d connections, want all 12", got)
	}
}

func TestAPoolGrowsAtTheRateAndKeepsWhatItHas(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := gatedPools(t, Limits{Rate: 5}, 1)[0]
		for range 40 {
			load(p)
			time.Sleep(250 * time.Millisecond)
		}
		grown := load(p)
		if grown < 40 || grown > 45 {
			t.Errorf("%d connections after ten seconds, want about four a second", grown)
		}
		time.Sleep(time.Minute)
		if p.CloseIdle(); len(p.conns) != grown {
			t.Errorf("%d of %d connections are left after a pause", len(p.conns), grown)
		}
		time.Sleep(2 * time.Minute)
		if p.CloseIdle(); !p.Empty() {
			t.Errorf("%d idle connections stay", len(p.conns))
		}
	})
}

func TestATimeOutBesideWorkingConnectionsIsARefusal(t *testing.T) {
	for alive, want := range map[bool]int{true: 6, false: 0} {
		p := gatedPools(t, Limits{}, 1)[0]
		for range 9 {
			p.Acquire(9)
		}
		if alive {
			p.Release(p.conns[1], nil, nil)
			p.answeredAt = time.Now().Add(time.Hour) // however long this test is held up
		}
		p.Release(p.conns[8], nil, &net.OpError{Op: "read", Err: os.ErrDeadlineExceeded})
		if p.Release(p.conns[0], nil, nil); p.limit != want {
			t.Errorf("with answers on the others (%t) the limit is %d, want %d", alive, p.limit, want)
		}
	}
}
