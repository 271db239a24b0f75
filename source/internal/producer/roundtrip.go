package producer

import (
	"net"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// longLink is the round trip from which one connection moves less than about 25 MB/s.
const longLink = 4 * time.Millisecond

// roundTripHook keeps the shortest round trip of a client's connections.
type roundTripHook struct {
	mu       sync.Mutex
	shortest time.Duration
}

// OnBrokerConnect implements kgo.HookBrokerConnect.
func (h *roundTripHook) OnBrokerConnect(_ kgo.BrokerMetadata, took time.Duration, conn net.Conn, err error) {
	if err != nil {
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if measured := roundTrip(conn, took); h.shortest == 0 || measured < h.shortest {
		h.shortest = measured
	}
}

func (h *roundTripHook) get() time.Duration {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.shortest
}
