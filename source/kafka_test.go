package source_test

import (
	"bytes"
	"context"
	"crypto/sha256"
	"flag"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/goleak"

	"chunkline/source"
	"chunkline/source/chunk"
	"chunkline/source/envelope"
)

const (
	topic      = "files"
	partitions = 4
	patience   = time.Minute // only a failing test waits this long
)

func TestMain(m *testing.M) {
	// The tests mostly wait for a broker, so by default more of them run at once than there are cores.
	if err := flag.Set("test.parallel", "8"); err != nil {
		panic(err)
	}
	goleak.VerifyTestMain(m)
}

// rig is a broker, a directory, and a sender's settings for the two.
type rig struct {
	*testing.T
	kafka *kfake.Cluster
	dir   string
	cfg   source.Config

	decrypter *envelope.Decrypter // nil unless the sender encrypts
	mixed     bool                // the topic also has records from before the sender signed
	beats     []chunk.Heartbeat   // that the last call of received has found

	mu      sync.Mutex
	log     bytes.Buffer
	results []source.Result
}

func newRig(t *testing.T, opts ...kfake.Opt) *rig {
	t.Parallel()
	r := &rig{T: t, dir: t.TempDir()}
	r.startKafka(append(opts, kfake.SeedTopics(partitions, topic))...)
	r.cfg = source.Config{
		Kafka: []kgo.Opt{kgo.SeedBrokers(r.kafka.ListenAddrs()...)}, Topic: topic, StateDir: t.TempDir(), Source: "tester",
		// On busy cores the broker may seem slow, and further connections would change the order of the records.
		Connections: 1,
		Log:         slog.New(slog.NewTextHandler(r, nil)),
		OnResult: func(result source.Result) {
			r.mu.Lock()
			defer r.mu.Unlock()
			r.results = append(r.results, result)
		},
	}
	return r
}

func (r *rig) startKafka(opts ...kfake.Opt) {
	var err error
	r.kafka, err = kfake.NewCluster(append(opts, kfake.NumBrokers(1))...)
	r.must(err)
	r.Cleanup(r.kafka.Close)
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

// Write takes the sender's log.
func (r *rig) Write(p []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.log.Write(p)
}

func (r *rig) logged(text string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return strings.Contains(r.log.String(), text)
}

// reported returns the sorted names, relative to dir, that were sent and that failed.
func (r *rig) reported() (sent, failed []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, result := range r.results {
		name := filepath.ToSlash(strings.TrimPrefix(result.File, r.dir+string(filepath.Separator)))
		if result.Err == nil {
			sent = append(sent, name)
		} else {
			failed = append(failed, name)
		}
	}
	slices.Sort(sent)
	slices.Sort(failed)
	return sent, failed
}

func (r *rig) await(what string, condition func() bool) {
	r.Helper()
	for deadline := time.Now().Add(patience); !condition(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			r.Fatalf("gave up waiting for %s", what)
		}
	}
}

func (r *rig) awaitSent(n int) {
	r.Helper()
	r.await("files to be sent", func() bool { sent, _ := r.reported(); return len(sent) >= n })
}

func (r *rig) local(name string) string { return filepath.Join(r.dir, name) }

// write makes a file of random bytes, or overwrites it in place.
func (r *rig) write(name string, size int) []byte {
	r.Helper()
	data := make([]byte, size)
	_, err := rand.NewChaCha8([32]byte{byte(rand.Int()), byte(rand.Int()), byte(rand.Int()), byte(rand.Int())}).Read(data)
	r.must(err)
	r.must(os.MkdirAll(filepath.Dir(r.local(name)), 0o755))
	r.must(os.WriteFile(r.local(name), data, 0o640))
	return data
}

// job is a sender running beside the test.
type job struct {
	cancel func()
	wait   func() error
}

func (j job) stop() error { j.cancel(); return j.wait() }

func (r *rig) start(run func(context.Context) error) job {
	ctx, cancel := context.WithTimeout(r.Context(), patience)
	done := make(chan error, 1)
	go func() { done <- run(ctx) }()
	j := job{cancel, sync.OnceValue(func() error { return <-done })}
	r.Cleanup(func() { _ = j.stop() })
	return j
}

func (r *rig) send(names ...string) job {
	cfg := r.cfg
	return r.start(func(ctx context.Context) error { return source.Send(ctx, cfg, names...) })
}

func (r *rig) watch(minAge time.Duration) job {
	cfg := source.WatchConfig{Config: r.cfg, MinAge: minAge}
	return r.start(func(ctx context.Context) error { return source.Watch(ctx, cfg, r.dir) })
}

// stall starts a sender on a file much larger than its memory, and returns
// once Kafka has taken the start of the file and keeps refusing the rest.
func (r *rig) stall(name string, start func() job) (data []byte, j job, release func()) {
	r.cfg.Memory = 1 << 20
	var requests atomic.Int32
	fault := r.kafka.Fault(kfake.Fault{
		Keys: []kmsg.Key{kmsg.Produce}, Err: kerr.NotEnoughReplicas, Count: -1,
		When: func(kmsg.Request) bool { return requests.Add(1) > 2 },
	})
	data = r.write(name, 4<<20)
	j = start()
	// Five requests can be in flight, so by the sixth refusal the earlier
	// acknowledgements have reached the sender.
	r.await("Kafka to refuse", func() bool { return fault.Hits() >= 6 })
	return data, j, fault.Remove
}

// generation is what the topic holds of one generation.
type generation struct {
	chunk.File
	records   []record // in each partition's order
	cancelled string
}

type record struct {
	chunk.Record
	partition int32
	codec     kgo.CompressionCodecType
	raw       *kgo.Record
}

// received decodes the whole topic, and returns each path's generations, the oldest first.
func (r *rig) received() map[string][]*generation {
	r.Helper()
	client, err := kgo.NewClient(kgo.SeedBrokers(r.kafka.ListenAddrs()...), kgo.ConsumeTopics(topic), kgo.FetchMaxWait(10*time.Millisecond))
	r.must(err)
	defer client.Close()
	ctx, cancel := context.WithTimeout(r.Context(), patience)
	defer cancel()
	var left int64
	r.beats = nil
	for _, p := range r.kafka.PartitionInfos(topic) {
		left += p.HighWatermark
	}
	byID, byPath := map[string]*generation{}, map[string][]*generation{}
	for left > 0 {
		fetches := client.PollFetches(ctx)
		r.must(fetches.Err())
		for raw := range fetches.RecordsAll() {
			left--
			if h, is := r.heartbeat(raw); is {
				r.beats = append(r.beats, h)
				continue
			}
			decoded := r.decode(raw)
			g := byID[decoded.ID]
			if g == nil {
				g = &generation{File: decoded.File}
				byID[g.ID], byPath[g.Path] = g, append(byPath[g.Path], g)
			}
			if decoded.Cancel != "" {
				g.cancelled = decoded.Cancel
			} else {
				g.File, g.records = decoded.File, append(g.records, record{decoded, raw.Partition, kgo.CompressionCodecType(raw.Attrs.CompressionType()), raw})
			}
		}
	}
	for _, generations := range byPath {
		slices.SortFunc(generations, func(a, b *generation) int { return a.Compare(b.Generation) })
	}
	return byPath
}

func (r *rig) decode(raw *kgo.Record) chunk.Record {
	r.Helper()
	headers := make([]chunk.Header, len(raw.Headers))
	for i, h := range raw.Headers {
		headers[i] = chunk.Header(h)
	}
	decoded, err := chunk.Decoder{Recipes: true, Addressed: true}.Decode(r.open(headers, raw.Value))
	r.must(err)
	if !bytes.Equal(raw.Key, decoded.Key()) || raw.ProducerID < 0 && r.cfg.Connections == 1 {
		r.Fatalf("record %q: want key %q and an idempotent producer", raw.Key, decoded.Key())
	}
	return decoded
}

// expect checks that generations hold these contents in this order, and returns
// the newest. A nil content stands for one that was cancelled before its last chunk.
func (r *rig) expect(generations []*generation, contents ...[]byte) *generation {
	r.Helper()
	if len(generations) != len(contents) {
		r.Fatalf("got %d generations, want %d", len(generations), len(contents))
	}
	for i, g := range generations {
		want := contents[i]
		last := slices.IndexFunc(g.records, func(rec record) bool { return rec.Last })
		if (want == nil) != (g.cancelled != "") || (want == nil) != (last < 0) {
			r.Fatalf("%s, generation %d: cancelled %q, last chunk at %d", g.Path, i, g.cancelled, last)
		}
		if want == nil {
			continue
		}
		got := make([]byte, g.Size)
		for _, rec := range g.records {
			copy(got[rec.Index*rec.ChunkSize:], rec.Value)
		}
		if !bytes.Equal(got, want) {
			r.Fatalf("%s, generation %d: the bytes differ", g.Path, i)
		}
		if sha := sha256.Sum256(want); g.records[last].FileCRC != chunk.Checksum(want) || !bytes.Equal(g.records[last].SHA256, sha[:]) {
			r.Fatalf("%s, generation %d: wrong checksums", g.Path, i)
		}
	}
	return generations[len(generations)-1]
}

func (r *rig) equal(what string, got []string, want ...string) {
	r.Helper()
	if !slices.Equal(got, want) {
		r.Errorf("%s: got %q, want %q", what, got, want)
	}
}

func (r *rig) mentions(err error, texts ...string) {
	r.Helper()
	for _, text := range texts {
		if err == nil || !strings.Contains(err.Error(), text) {
			r.Errorf("got error %v, want one with %q", err, text)
		}
	}
}
