package faults

import (
	"context"
	"encoding/binary"
	"io"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// gauge is a count and the highest that it has been.
type gauge struct {
	mu        sync.Mutex
	now, peak int
}

func (g *gauge) add(n int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.now += n
	g.peak = max(g.peak, g.now)
}

// MostProducing is the most Produce requests that Link.AckDelay has held at one time.
func (p *KafkaProxy) MostProducing() int {
	p.producing.mu.Lock()
	defer p.producing.mu.Unlock()
	return p.producing.peak
}

// slowRequests reads a connection's requests, and holds each Produce request for the link's AckDelay. Like Apache
// Kafka, it does not begin with a connection's next request meanwhile.
type slowRequests struct {
	ctx   context.Context
	proxy *KafkaProxy
	from  io.Reader
	rest  []byte
}

func (r *slowRequests) Read(p []byte) (int, error) {
	if len(r.rest) == 0 {
		request, err := readFrame(r.from)
		if err != nil {
			return 0, err
		}
		// A request begins with its size and its key.
		if len(request) >= 6 && kmsg.Key(binary.BigEndian.Uint16(request[4:])) == kmsg.Produce {
			r.proxy.producing.add(+1)
			err = sleepUntil(r.ctx, time.Now().Add(r.proxy.link.AckDelay))
			if r.proxy.producing.add(-1); err != nil {
				return 0, err
			}
		}
		r.rest = request
	}
	n := copy(p, r.rest)
	r.rest = r.rest[n:]
	return n, nil
}
