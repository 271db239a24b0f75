package producer

import (
	"context"
	"errors"
	"net"
	"os"
	"slices"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/time/rate"

	"chunkline/source/connections"
)

const (
	// bulkyRequest is more than any request but one with chunks.
	bulkyRequest = 8 << 10
	// pacesPerSecond is how finely a rate limit is spread.
	pacesPerSecond = 20
)

// dialOptions make a client reach the brokers as model does, but over conns.
func dialOptions(life context.Context, model *kgo.Client, l *link, rateLimit int64) ([]kgo.Opt, error) {
	timeout, ok := model.OptValue(kgo.RequestTimeoutOverhead).(time.Duration)
	if !ok {
		return nil, errors.New("the Kafka client does not tell how it connects")
	}
	var limiter *rate.Limiter
	if rateLimit > 0 {
		limiter = rate.NewLimiter(rate.Limit(rateLimit), int(min(max(rateLimit/pacesPerSecond, 512), 1<<30)))
	}
	return connections.Intercept(model, func(inner net.Conn, _ string) net.Conn {
		return &conn{Conn: inner, life: life, link: l, limiter: limiter, timeout: timeout}
	}, func() { l.breaks.Add(1) })
}

// conn keeps to the rate limit, and stretches the client's time-outs to suit the
// link. By itself the client allows 10 s to write a request and 20 s for the
// answer, whatever their size, and would send a slow chunk again for ever.
type conn struct {
	net.Conn
	life    context.Context
	link    *link
	limiter *rate.Limiter // shared by all connections; nil if there is no limit
	timeout time.Duration

	bulky atomic.Bool // it has carried chunks
}

// SetReadDeadline leaves alone a deadline that is past, by which the client interrupts.
func (c *conn) SetReadDeadline(t time.Time) error {
	if c.bulky.Load() && t.After(time.Now()) {
		t = t.Add(c.link.grace())
	}
	return c.Conn.SetReadDeadline(t)
}

func (c *conn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	return n, c.note(err)
}

func (c *conn) Write(p []byte) (written int, err error) {
	if len(p) >= bulkyRequest {
		c.bulky.Store(true)
	}
	if c.limiter == nil {
		return c.write(p)
	}
	for piece := range slices.Chunk(p, c.limiter.Burst()) {
		if c.limiter.WaitN(c.life, len(piece)) != nil {
			// It also refuses at once a wait that would outlast the context's deadline.
			<-c.life.Done()
			return written, net.ErrClosed
		}
		n, err := c.write(piece)
		if written += n; err != nil {
			return written, err
		}
	}
	return written, nil
}

func (c *conn) write(p []byte) (int, error) {
	if c.bulky.Load() {
		if err := c.SetWriteDeadline(time.Now().Add(c.timeout + c.link.grace())); err != nil {
			return 0, err
		}
	}
	n, err := c.Conn.Write(p)
	return n, c.note(err)
}

func (c *conn) note(err error) error {
	if err != nil {
		c.link.breaks.Add(1)
	}
	if err != nil && c.bulky.Load() && errors.Is(err, os.ErrDeadlineExceeded) {
		c.link.timedOut()
	}
	return err
}
