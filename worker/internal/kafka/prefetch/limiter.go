package prefetch

import (
	"context"
	"encoding/binary"
	"io"
	"net"
	"sync/atomic"

	"golang.org/x/sync/semaphore"
)

// limiter bounds the memory of answers that are larger than usual. A broker sends the first batch
// whole whatever was asked for, so when large records follow small ones, every request in flight brings one.
type limiter struct {
	ctx    context.Context
	memory int64
	room   *semaphore.Weighted
}

func newLimiter(ctx context.Context, memory int64) *limiter {
	return &limiter{ctx, memory, semaphore.NewWeighted(memory)}
}

func (g *limiter) wrap(inner net.Conn, _ string) net.Conn {
	return &limitedConn{Conn: inner, limiter: g}
}

// limitedConn holds back an answer's size until there is room, since the client then allocates that much.
type limitedConn struct {
	net.Conn
	limiter *limiter

	size  []byte // what the client has yet to read of it
	left  int64  // of the answer after that
	taken atomic.Int64
}

func (c *limitedConn) Read(p []byte) (n int, err error) {
	if len(c.size) == 0 && c.left == 0 {
		if err := c.admit(); err != nil {
			return 0, err
		}
	}
	if len(c.size) > 0 {
		n = copy(p, c.size)
		c.size = c.size[n:]
		return n, nil
	}
	n, err = c.Conn.Read(p[:min(int64(len(p)), c.left)])
	if c.left -= int64(n); c.left == 0 || err != nil {
		c.release()
	}
	return n, err
}

func (c *limitedConn) admit() error {
	size := make([]byte, 4)
	if _, err := io.ReadFull(c.Conn, size); err != nil {
		return err
	}
	left := int64(binary.BigEndian.Uint32(size))
	if excess := min(left-2*requestBytes, c.limiter.memory); excess > 0 {
		if err := c.limiter.room.Acquire(c.limiter.ctx, excess); err != nil {
			return err
		}
		c.taken.Store(excess)
	}
	c.size, c.left = size, left
	return nil
}

func (c *limitedConn) release() { c.limiter.room.Release(c.taken.Swap(0)) }

func (c *limitedConn) Close() error {
	c.release()
	return c.Conn.Close()
}
