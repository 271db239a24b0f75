package source_test

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"chunkline/source"
)

// doorman counts a broker's connections, and closes those beyond a limit as Kafka does.
type doorman struct {
	net.Listener
	limit int

	mu                  sync.Mutex
	open, most, refused int
}

type admitted struct {
	net.Conn
	leave func()
}

func (a admitted) Read(p []byte) (int, error) {
	n, err := a.Conn.Read(p)
	if err != nil {
		a.leave()
	}
	return n, err
}

func (d *doorman) Accept() (net.Conn, error) {
	for {
		conn, err := d.Listener.Accept()
		if err != nil {
			return nil, err
		}
		if d.count(+1) {
			return admitted{conn, sync.OnceFunc(func() { d.count(-1) })}, nil
		}
		go refuse(conn.(*net.TCPConn))
	}
}

// refuse closes a connection in such a way that the client always reads EOF. A plain Close resets it instead if the
// first request has already arrived, and after a reset the client dials up to six times for each request.
func refuse(conn *net.TCPConn) {
	defer conn.Close()
	if conn.CloseWrite() == nil {
		_, _ = io.Copy(io.Discard, conn)
	}
}

func (d *doorman) count(change int) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.open+change > d.limit {
		d.refused++
		return false
	}
	d.open += change
	d.most = max(d.most, d.open)
	return true
}

func (d *doorman) counts() (most, refused int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.most, d.refused
}

func newSpreadRig(t *testing.T, connections, limit int) (*rig, *doorman) {
	d := &doorman{limit: limit}
	r := newRig(t, kfake.ListenFn(func(network, address string) (_ net.Listener, err error) {
		d.Listener, err = net.Listen(network, address)
		return d, err
	}))
	r.cfg.Connections = connections
	return r, d
}

func TestAutoUsesOneConnectionOnALocalNetwork(t *testing.T) {
	r, _ := newSpreadRig(t, 0, 100)
	data := r.write("f", 8<<20)
	r.must(r.sendAll().wait())
	// The idempotent producer has a single connection. On busy cores later chunks may try a second.
	if g := r.expect(r.received()["f"], data); g.ChunkSize != defaultChunk || g.records[0].raw.ProducerID < 0 {
		t.Errorf("the chunks have %d bytes and the producer %d, want %d and an idempotent one", g.ChunkSize, g.records[0].raw.ProducerID, defaultChunk)
	}
}

func TestStripesKeepToTheirPartitionsOverManyConnections(t *testing.T) {
	r, door := newSpreadRig(t, 16, 100)
	files := map[string][]byte{"large": r.write("large", 40<<20), "empty": r.write("empty", 0), "text": bytes.Repeat([]byte("a line\n"), 1<<18)}
	r.must(os.WriteFile(r.local("text"), files["text"], 0o644))
	for i := range 500 {
		files[fmt.Sprint("small-", i)] = r.write(fmt.Sprint("small-", i), 100+i)
	}
	r.must(r.sendAll().wait())
	if most, _ := door.counts(); most < 16 {
		t.Errorf("at most %d connections were open", most)
	}
	received := r.received()
	for path, data := range files {
		g := r.expect(received[path], data)
		if want := max(1, (g.Size+g.ChunkSize-1)/g.ChunkSize); int64(len(g.records)) != want {
			t.Errorf("%s has %d records, want %d", path, len(g.records), want)
		}
		stripes := map[int64]int32{}
		for _, record := range g.records {
			if first, seen := stripes[record.Index/g.Stripe]; seen && first != record.partition {
				t.Fatalf("%s: chunk %d is in partition %d, and others of its stripe in %d", path, record.Index, record.partition, first)
			}
			stripes[record.Index/g.Stripe] = record.partition
		}
	}
	if codec := received["text"][0].records[0].codec; codec != kgo.CodecZstd {
		t.Errorf("the text has codec %d, want zstd", codec)
	}
}

func TestBrokerThatLimitsConnectionsIsNotStormed(t *testing.T) {
	const asked = 32
	r, door := newSpreadRig(t, asked, 8)
	data := r.write("f", 64<<20)
	r.must(r.sendAll().wait())
	// Each of a connection's two requests dials, and the main client is refused too while the broker is full.
	if _, refused := door.counts(); refused == 0 || refused > 4*asked || !r.logged("max.connections.per.ip") {
		t.Errorf("%d connections were refused, and the log is:\n%s", refused, &r.log)
	}
	r.expect(r.received()["f"], data)
}

func TestRefusalsOverManyConnections(t *testing.T) {
	r, _ := newSpreadRig(t, 8, 100)
	data := r.write("f", 8<<20)
	r.kafka.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Err: kerr.NotLeaderForPartition, Count: 10})
	r.must(r.sendAll().wait())
	r.expect(r.received()["f"], data)

	r.kafka.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Err: kerr.TopicAuthorizationFailed, Count: -1})
	r.mentions(r.sendAll().wait(), "TOPIC_AUTHORIZATION_FAILED")
}

func TestResumingAndCancellingOverManyConnections(t *testing.T) {
	r, _ := newSpreadRig(t, 8, 100)
	data, sender, release := r.stall("f", r.sendAll)
	r.mentions(sender.stop(), "canceled")
	release()
	r.must(r.sendAll().wait())
	r.expect(r.received()["f"], data)

	_, sender, release = r.stall("f", r.sendAll)
	r.write("f", 4<<20)
	release()
	r.mentions(sender.wait(), "1 of 1 files not sent")
	r.expect(r.received()["f"], data, nil)
}

func TestRateLimitIsSharedByAllConnections(t *testing.T) {
	r, _ := newSpreadRig(t, 8, 100)
	r.cfg.RateLimit = 2 << 20
	data, began := r.write("f", 2<<20), time.Now()
	r.must(r.sendAll().wait())
	if took := time.Since(began); took < 900*time.Millisecond {
		t.Errorf("a second's worth went in %s", took)
	}
	r.expect(r.received()["f"], data)
}

func TestBadNumberOfConnections(t *testing.T) {
	for _, n := range []int{-1, 257} {
		err := source.Send(t.Context(), source.Config{StateDir: t.TempDir(), Connections: n})
		(&rig{T: t}).mentions(err, "connections: is", "the most is 256")
	}
}
