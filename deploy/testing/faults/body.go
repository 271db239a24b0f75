package faults

import (
	"errors"
	"io"
	"sync"
)

var errTruncated = errors.New("body truncated by the proxy")

// damage is applied to a body as it is read.
type damage struct {
	body     io.Reader
	truncate bool  // otherwise flip
	ahead    int64 // bytes before the place of the damage; negative once past it
}

// damaged wraps a body of the given length, which is -1 if unknown.
func damaged(body io.Reader, length, offset int64, truncate bool) io.Reader {
	if length == 0 {
		return body
	}
	if length > 0 {
		offset = min(offset, length-1)
	}
	return &damage{body: body, truncate: truncate, ahead: max(offset, 0)}
}

func (d *damage) Read(p []byte) (int, error) {
	n, err := d.body.Read(p)
	at := d.ahead
	d.ahead -= int64(n)
	switch {
	case d.truncate && at < int64(n):
		return int(max(at, 0)), errTruncated
	case at >= 0 && at < int64(n):
		p[at] ^= 0xff
	}
	return n, err
}

// counted reports each read before its bytes travel on, so the log is never behind the wire.
type counted struct {
	body  io.Reader
	count func(n int64)
}

func (c counted) Read(p []byte) (int, error) {
	n, err := c.body.Read(p)
	c.count(int64(n))
	return n, err
}

// lent is a request's body in the hands of the transport, which may go on reading after the
// store has answered, whereas the handler must have the body to itself to finish.
type lent struct {
	mu   sync.Mutex
	body io.Reader // nil once reclaimed
}

func (l *lent) Read(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.body == nil {
		return 0, io.ErrClosedPipe
	}
	return l.body.Read(p)
}

func (l *lent) reclaim() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.body = nil
}
