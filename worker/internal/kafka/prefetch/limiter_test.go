package prefetch

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"testing"
	"testing/synctest"
)

// recorded is a connection on which a broker has sent some answers.
type recorded struct {
	net.Conn
	answers io.Reader
}

func (r recorded) Read(p []byte) (int, error) { return r.answers.Read(p) }
func (recorded) Close() error                 { return nil }

func TestLargeAnswersWaitForRoom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		g := newLimiter(ctx, 8<<20)
		// begin reads an answer's size, as the client does before it allocates.
		begin := func(size int) (net.Conn, chan error) {
			frame := append(binary.BigEndian.AppendUint32(nil, uint32(size)), make([]byte, size)...)
			c, admitted := g.wrap(recorded{answers: bytes.NewReader(frame)}, ""), make(chan error, 1)
			go func() {
				_, err := io.ReadFull(c, make([]byte, 4))
				admitted <- err
			}()
			synctest.Wait()
			return c, admitted
		}
		expect := func(what string, admitted chan error, want int) {
			t.Helper()
			if synctest.Wait(); len(admitted) != want {
				t.Fatalf("%s: %d admitted, want %d", what, len(admitted), want)
			}
		}

		first, admitted := begin(12 << 20)
		expect("larger than the memory, but alone", admitted, 1)
		_, admitted = begin(requestBytes)
		expect("of the usual size", admitted, 1)
		second, admitted := begin(8 << 20)
		expect("beside the first", admitted, 0)
		if n, _ := io.Copy(io.Discard, first); n != 12<<20 {
			t.Fatalf("read %d bytes", n)
		}
		expect("after the first", admitted, 1)
		_, admitted = begin(8 << 20)
		expect("beside the second", admitted, 0)
		second.Close()
		expect("after the second's connection has closed", admitted, 1)
		_, admitted = begin(8 << 20)
		if cancel(); !errors.Is(<-admitted, context.Canceled) {
			t.Error("an answer still waits after the end")
		}
	})
}
