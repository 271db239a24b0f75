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

	"chunkline/source/kafka"
)

const (
	// largeRequest is a size that only Produce requests with chunks exceed.
	largeRequest = 8 << 10
	// burstsPerSecond is how many bursts a second's worth of the rate limit is split into.
	burstsPerSecond = 20
)

// dialOptions make a client reach the brokers as model does, but with each connection wrapped in a conn.
func dialOptions(ctx context.Context, model *kgo.Client, l *link, rateLimit int64) ([]kgo.Opt, error) {
	timeout, _ := model.OptValue(kgo.RequestTimeoutOverhead).(time.Duration)
	var limiter *rate.Limiter
	if rateLimit > 0 {
		limiter = rate.NewLimiter(rate.Limit(rateLimit), int(min(max(rateLimit/burstsPerSecond, 512), 1<<30)))
	}
	return kafka.Intercept(model, func(inner net.Conn, _ string) net.Conn {
		return &conn{Conn: inner, ctx: ctx, link: l, limiter: limiter, timeout: timeout}
	}, func() { l.failures.Add(1) })
}

// conn keeps to the rate limit, and stretches the client's time-outs to suit the
// link. By itself the client allows 10 s to write a request and 20 s for the
// answer, whatever their size, and would send a slow chunk again for ever.
type conn struct {
	net.Conn
	ctx     context.Context
	link    *link
	limiter *rate.Limiter // shared by all connections; nil if there is no limit
	timeout time.Duration

	carriesChunks atomic.Bool // it has carried chunks
}

// SetReadDeadline extends the deadline by the link's grace. A deadline in the past is left alone, because that is
// how the client interrupts a read.
func (c *conn) SetReadDeadline(t time.Time) error {
	if c.carriesChunks.Load() && t.After(time.Now()) {
		t = t.Add(c.link.grace())
	}
	return c.Conn.SetReadDeadline(t)
}

func (c *conn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	return n, c.recordError(err)
}

func (c *conn) Write(p []byte) (written int, err error) {
	if len(p) >= largeRequest {
		c.carriesChunks.Store(true)
	}
	if c.limiter == nil {
		return c.write(p)
	}
	for piece := range slices.Chunk(p, c.limiter.Burst()) {
		if c.limiter.WaitN(c.ctx, len(piece)) != nil {
			// It also refuses at once a wait that would outlast the context's deadline.
			<-c.ctx.Done()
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
	if c.carriesChunks.Load() {
		if err := c.SetWriteDeadline(time.Now().Add(c.timeout + c.link.grace())); err != nil {
			return 0, err
		}
	}
	n, err := c.Conn.Write(p)
	return n, c.recordError(err)
}

func (c *conn) recordError(err error) error {
	if err != nil {
		c.link.failures.Add(1)
	}
	if err != nil && c.carriesChunks.Load() && errors.Is(err, os.ErrDeadlineExceeded) {
		c.link.timedOut()
	}
	return err
}
