package source_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"testing"
	"testing/iotest"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"chunkline/source"
	"chunkline/source/chunk"
	"chunkline/source/event"
)

func (r *rig) stream(s source.Stream) job {
	cfg := r.cfg
	return r.start(func(ctx context.Context) error {
		_, err := source.SendStream(ctx, cfg, s)
		return err
	})
}

func TestStreamsArrive(t *testing.T) {
	r := newRig(t)
	r.cfg.ChunkSize, r.cfg.StateDir, r.cfg.Prefix = 1000, "", "p"
	for _, size := range []int{0, 999, 1000, 3500} {
		name := fmt.Sprint("dumps/", size)
		data := r.write(name, size)
		sent, err := source.SendStream(t.Context(), r.cfg, source.Stream{Name: name, Body: iotest.DataErrReader(iotest.HalfReader(bytes.NewReader(data)))})
		r.must(err)
		g := r.expect(r.received()["p/"+name], data)
		if sent.ID != g.ID || sent.Size != int64(size) || g.Mode != nil || !g.ModTime.IsZero() {
			t.Errorf("got %+v for %+v", sent, g.File)
		}
	}
}

func TestStreamsHaveRoomForTheirSize(t *testing.T) {
	r := newRig(t)
	for hint, room := range map[int64]int64{0: 500 << 30, 1: 500 << 30, 1 << 40: 2 << 40, chunk.MaxFileSize: chunk.MaxFileSize} {
		name := fmt.Sprint(hint)
		r.must(r.stream(source.Stream{Name: name, Body: new(bytes.Buffer), SizeHint: hint}).wait())
		g := r.expect(r.received()[name], []byte{})
		stripe := chunk.StripeLength(g.ChunkSize, chunk.UnknownSize, g.Stripe) // as the ledger takes it
		if got := stripe * g.ChunkSize * chunk.MaxStripes; got <= room || got > room*11/10 {
			t.Errorf("a hint of %d gives room for %d bytes, want just over %d", hint, got, room)
		}
	}
}

func TestFailedStreamIsCancelled(t *testing.T) {
	r := newRig(t)
	r.cfg.ChunkSize = 1000
	for name, failure := range map[string]error{"cut": io.ErrUnexpectedEOF, "wrapped": fmt.Errorf("lost: %w", io.EOF)} {
		body := io.MultiReader(bytes.NewReader(make([]byte, 2500)), iotest.ErrReader(failure))
		if err := r.stream(source.Stream{Name: name, Body: body}).wait(); !errors.Is(err, failure) {
			t.Errorf("got %v, want %v", err, failure)
		}
		r.mentions(errors.New(r.expect(r.received()[name], nil).cancelled), failure.Error())
	}
	r.mentions(r.stream(source.Stream{Name: "early", Body: iotest.ErrReader(io.ErrClosedPipe)}).wait(), "closed pipe")
	if got := r.received()["early"]; got != nil {
		t.Errorf("a stream that failed before its first chunk left %+v", got[0])
	}
}

// stallStream returns once Kafka has a chunk of a stream that neither goes on nor ends.
func (r *rig) stallStream() job {
	r.cfg.ChunkSize = 1000
	stuck, writer := io.Pipe()
	r.Cleanup(func() { writer.Close() })
	sender := r.stream(source.Stream{Name: "s", Body: io.MultiReader(bytes.NewReader(make([]byte, 1500)), stuck)})
	r.await("the first chunk", func() bool { return r.received()["s"] != nil })
	return sender
}

func TestStoppedStreamIsCancelledThoughItsReadHangs(t *testing.T) {
	r := newRig(t)
	if err := r.stallStream().stop(); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v, want cancellation", err)
	}
	r.await("the cancellation", func() bool { return r.received()["s"][0].cancelled != "" })
	r.expect(r.received()["s"], nil)
}

func TestNextStreamCancelsOneThatCouldNotSaySo(t *testing.T) {
	r := newRig(t)
	sender := r.stallStream()
	fault := r.kafka.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Err: kerr.NotEnoughReplicas, Count: -1})
	r.mentions(sender.stop(), "canceled")
	fault.Remove()
	r.must(r.stream(source.Stream{Name: "s", Body: bytes.NewBufferString("whole")}).wait())
	r.expect(r.received()["s"], nil, []byte("whole"))
}

func TestStreamThatFailsAtOnceLeavesARunningOneAlone(t *testing.T) {
	r := newRig(t)
	r.cfg.ChunkSize = 1000
	rest, writer := io.Pipe()
	running := r.stream(source.Stream{Name: "s", Body: io.MultiReader(bytes.NewReader(make([]byte, 1500)), rest)})
	r.await("the first chunk", func() bool { return r.received()["s"] != nil })
	// It takes long enough to fail for a cancellation to have reached Kafka.
	slow := readerFunc(func([]byte) (int, error) {
		_, err := source.SendStream(t.Context(), r.cfg, source.Stream{Name: "other", Body: new(bytes.Buffer)})
		return 0, errors.Join(err, io.ErrClosedPipe)
	})
	r.mentions(r.stream(source.Stream{Name: "s", Body: slow}).wait(), "closed pipe")
	r.must(writer.Close())
	r.must(running.wait())
	if g := r.expect(r.received()["s"], make([]byte, 1500)); g.cancelled != "" {
		t.Errorf("it was cancelled: %s", g.cancelled)
	}
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

func TestStreamWaitsForItsReceipt(t *testing.T) {
	r := newAnswering(t)
	r.cfg.Wait = true
	sender := r.stream(source.Stream{Name: "s", Body: bytes.NewBufferString("x")})
	r.tell(0, event.TypeFailed, "g", r.sent(1))
	r.mentions(sender.wait(), "expired")
	var published source.Result
	r.cfg.OnReceipt = func(result source.Result) { published = result }
	sender = r.stream(source.Stream{Name: "s", Body: bytes.NewBufferString("xyz")})
	r.tell(0, event.TypePublished, "g", r.sent(2))
	r.must(sender.wait())
	if published.Size != 3 {
		t.Errorf("the receipt is reported as %+v, want the stream's three bytes", published)
	}
}
