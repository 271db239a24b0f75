package storage

import (
	"context"
	"io"
	"net"
	"sync"
	"time"
)

// writeBuffer is how much of a large body goes in one write, which saves system
// calls. It lies outside the memory budget, so the many small bodies do without.
type writeBuffer [256 << 10]byte

const largeBody = 4 << 20

var writeBuffers = sync.Pool{New: func() any { return new(writeBuffer) }}

// conn is a connection to the store. Without TLS, net/http hands it a request's body.
type conn struct{ net.Conn }

func dial(ctx context.Context, network, address string) (net.Conn, error) {
	c, err := (&net.Dialer{Timeout: 10 * time.Second}).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	return conn{c}, nil
}

func (c conn) ReadFrom(body io.Reader) (int64, error) {
	if sized, ok := body.(*io.LimitedReader); !ok || sized.N < largeBody {
		return io.Copy(c.Conn, body)
	}
	buffer := writeBuffers.Get().(*writeBuffer)
	defer writeBuffers.Put(buffer)
	return io.CopyBuffer(struct{ io.Writer }{c.Conn}, body, buffer[:])
}
