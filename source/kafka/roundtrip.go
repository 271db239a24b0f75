package kafka

import (
	"net"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// LongLink is the round-trip time above which one connection moves less than about 25 MB/s.
const LongLink = 4 * time.Millisecond

// RoundTrip is a client's hook that keeps the shortest round trip of its connections.
type RoundTrip struct {
	mu       sync.Mutex
	shortest time.Duration
}

// OnBrokerConnect implements kgo.HookBrokerConnect.
func (r *RoundTrip) OnBrokerConnect(_ kgo.BrokerMetadata, took time.Duration, conn net.Conn, err error) {
	if err != nil {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if measured := roundTrip(conn, took); r.shortest == 0 || measured < r.shortest {
		r.shortest = measured
	}
}

// Shortest is 0 before the first connection.
func (r *RoundTrip) Shortest() time.Duration {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.shortest
}
