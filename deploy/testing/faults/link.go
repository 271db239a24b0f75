package faults

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"
)

const (
	packetSize = 4 << 10
	// packetsUnderWay is far more than any tested rate and delay keep in the air.
	packetsUnderWay = 4096
	largestFrame    = 128 << 20
)

// Link describes a poor connection.
type Link struct {
	Rate  int64         // bytes a second each way, for all connections together; 0 is no limit
	Delay time.Duration // each way
	Quota int64         // bytes towards the broker after which the link falls silent; 0 is no limit
	From  net.IP        // the address on loopback at which the broker sees the clients, if not the usual one
	// AckDelay is how long the broker takes over each Produce request.
	AckDelay time.Duration
}

// KafkaProxy puts a Link before a single plaintext broker. It gives its own
// address in place of the broker's, so that clients stay on it.
type KafkaProxy struct {
	relay       *relay
	link        Link
	broker, own []byte // addresses as Kafka's replies have them

	up, down    wire
	connections atomic.Int64
	producing   gauge
}

// wire is one direction of the link.
type wire struct {
	carried atomic.Int64

	mu   sync.Mutex
	free time.Time // when it has sent all that it was given
}

type packet struct {
	data []byte
	due  time.Time
}

// NewKafkaProxy starts a proxy for the broker at an IP address and port.
func NewKafkaProxy(broker string, link Link) (*KafkaProxy, error) {
	target, err := netip.ParseAddrPort(broker)
	if err != nil {
		return nil, fmt.Errorf("start Kafka proxy: %w", err)
	}
	listener, err := listen()
	if err != nil {
		return nil, fmt.Errorf("start Kafka proxy: %w", err)
	}
	own := netip.MustParseAddrPort(listener.Addr().String())
	if own.Addr() != target.Addr() {
		return nil, errors.Join(fmt.Errorf("start Kafka proxy: the broker is not on %s", own.Addr()), listener.Close())
	}
	encode := func(a netip.AddrPort) []byte {
		return binary.BigEndian.AppendUint32([]byte(a.Addr().String()), uint32(a.Port()))
	}
	p := &KafkaProxy{link: link, broker: encode(target), own: encode(own)}
	p.relay = &relay{listener: listener, target: broker, identify: anonymous, blocked: func(origin) bool { return false }, carry: p.carry}
	p.relay.dialer.LocalAddr = &net.TCPAddr{IP: link.From}
	p.relay.start()
	return p, nil
}

// Addr is the host and port to give to clients in place of the broker's.
func (p *KafkaProxy) Addr() string { return p.relay.listener.Addr().String() }

// Uploaded is how many bytes have gone towards the broker.
func (p *KafkaProxy) Uploaded() int64 { return p.up.carried.Load() }

// Connections is how many the clients have opened.
func (p *KafkaProxy) Connections() int64 { return p.connections.Load() }

// Reset aborts every connection, with whatever is on its way.
func (p *KafkaProxy) Reset() {
	p.relay.mu.Lock()
	defer p.relay.mu.Unlock()
	for l := range p.relay.links {
		_ = l.client.SetLinger(0)
		l.cut()
	}
}

// Close drops every connection and waits for the proxy's goroutines.
func (p *KafkaProxy) Close() { p.relay.close() }

func (p *KafkaProxy) carry(ctx context.Context, to io.Writer, from io.Reader, toServer bool) error {
	w := &p.up
	if !toServer {
		p.connections.Add(1)
		w, from = &p.down, &replies{proxy: p, from: from}
	} else if p.link.AckDelay > 0 {
		from = &slowRequests{ctx: ctx, proxy: p, from: from}
	}
	air := make(chan packet, packetsUnderWay)
	var readErr error
	p.relay.running.Go(func() {
		defer close(air)
		for readErr == nil {
			data := make([]byte, packetSize)
			var n int
			n, readErr = from.Read(data)
			sent := w.occupy(n, p.link.Rate)
			if sleepUntil(ctx, sent.Add(-time.Millisecond)) != nil { // a little early, for the timer's sake
				return
			}
			select {
			case air <- packet{data[:n], sent.Add(p.link.Delay)}:
			case <-ctx.Done():
				return
			}
		}
	})
	for next := range air {
		if err := sleepUntil(ctx, next.due); err != nil {
			return err
		}
		if w.carried.Add(int64(len(next.data))) > p.link.Quota && p.link.Quota > 0 && toServer {
			<-ctx.Done()
			return ctx.Err()
		}
		if _, err := to.Write(next.data); err != nil {
			return err
		}
	}
	if errors.Is(readErr, io.EOF) {
		return nil
	}
	return errors.Join(readErr, ctx.Err())
}

// occupy returns when the wire will have sent size more bytes.
func (w *wire) occupy(size int, rate int64) time.Time {
	w.mu.Lock()
	defer w.mu.Unlock()
	if now := time.Now(); w.free.Before(now) {
		w.free = now
	}
	if rate > 0 {
		w.free = w.free.Add(time.Duration(size) * time.Second / time.Duration(rate))
	}
	return w.free
}

func sleepUntil(ctx context.Context, t time.Time) error {
	if wait := time.Until(t); wait > 0 {
		select {
		case <-time.After(wait):
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}

// readFrame returns a request or a reply, with the size that it begins with.
func readFrame(from io.Reader) ([]byte, error) {
	var size uint32
	if err := binary.Read(from, binary.BigEndian, &size); err != nil {
		return nil, err
	}
	if size > largestFrame {
		return nil, fmt.Errorf("a message of %d bytes is not Kafka's", size)
	}
	frame := binary.BigEndian.AppendUint32(make([]byte, 0, 4+size), size)[:4+size]
	_, err := io.ReadFull(from, frame[4:])
	return frame, err
}

// replies reads a broker's replies with the proxy's address in them.
type replies struct {
	proxy *KafkaProxy
	from  io.Reader
	rest  []byte
}

func (r *replies) Read(p []byte) (int, error) {
	if len(r.rest) == 0 {
		reply, err := readFrame(r.from)
		if err != nil {
			return 0, err
		}
		r.rest = bytes.ReplaceAll(reply, r.proxy.broker, r.proxy.own)
	}
	n := copy(p, r.rest)
	r.rest = r.rest[n:]
	return n, nil
}
