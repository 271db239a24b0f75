package producer

import (
	"context"
	"errors"
	"net"
	"os"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"chunkline/source/kafka"
)

// largeRequest is a size that only Produce requests with chunks exceed.
const largeRequest = 8 << 10

// dialOptions make a client reach the brokers as model does, but with each connection wrapped in a conn.
func dialOptions(ctx context.Context, model *kgo.Client, l *link, limiter *Limiter) ([]kgo.Opt, error) {
	timeout, _ := model.OptValue(kgo.RequestTimeoutOverhead).(time.Duration)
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
	limiter *Limiter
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
	for written < len(p) {
		piece := p[written:]
		if _, bucket := c.limiter.at(time.Now()); bucket != nil {
			if piece = piece[:min(len(piece), bucket.Burst())]; bucket.WaitN(c.ctx, len(piece)) != nil {
				// It also refuses at once a wait that would outlast the context's deadline.
				<-c.ctx.Done()
				return written, net.ErrClosed
			}
			if len(p) >= largeRequest {
				c.link.paced.Add(1)
			}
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
