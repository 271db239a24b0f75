package kafka

import (
	"io"
	"log/slog"
	"net"
	"syscall"
	"testing"
)

func TestOnlyARefusalLimitsConnectionsBeyondAnOutage(t *testing.T) {
	for failure, want := range map[error]int{io.EOF: 6, &net.OpError{Op: "dial", Err: syscall.ECONNREFUSED}: 0} {
		p := &Pool{Address: "127.0.0.1:1", Log: slog.New(slog.DiscardHandler)}
		for range 9 {
			p.Acquire(9)
		}
		p.Release(p.conns[8], nil, failure)
		if p.Release(p.conns[0], nil, nil); p.limit != want {
			t.Errorf("after %v the limit is %d, want %d", failure, p.limit, want)
		}
		p.Close()
	}
}
