//go:build helm

package helm

import (
	"context"
	"fmt"
	mathrand "math/rand/v2"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"chunkline/deploy/testing/rig"
	"chunkline/deploy/testing/services"
)

// traffic sends one file after another, and keeps one more unfinished until its end.
type traffic struct {
	rig.ProcessGroup
	t         *testing.T
	published atomic.Int64
	stopping  atomic.Bool
	ended     chan struct{}
	failure   error // set before ended is closed

	kafka    *kgo.Client
	long     *rig.File
	produced int // chunks of long
}

func numbered(n int64) (name string, data []byte) {
	data = make([]byte, 2<<20)
	must(mathrand.NewChaCha8([32]byte{byte(n), byte(n >> 8)}).Read(data))
	return fmt.Sprintf("file-%d.bin", n), data
}

func startTraffic(t *testing.T, broker string) *traffic {
	const chunkSize, chunks = 256 << 10, 96
	f := &traffic{ProcessGroup: rig.ProcessGroup{Dir: t.TempDir()}, t: t, ended: make(chan struct{})}
	f.long = rig.NewFile("long.bin", random(chunks*chunkSize), chunkSize)
	f.kafka = must(kgo.NewClient(kgo.SeedBrokers(broker), kgo.DefaultProduceTopic("chunkline"), kgo.RecordPartitioner(kgo.ManualPartitioner())))
	go func() {
		defer close(f.ended)
		for f.failure == nil && !f.stopping.Load() {
			f.failure = f.sendNext(t.Context(), broker)
		}
	}()
	t.Cleanup(func() {
		<-f.ended
		f.kafka.Close()
	})
	return f
}

func (f *traffic) sendNext(ctx context.Context, broker string) error {
	name, data := numbered(f.published.Load())
	if err := os.WriteFile(filepath.Join(f.Dir, name), data, 0o644); err != nil {
		return err
	}
	sender, err := f.Spawn("send", program, nil, "send", name, "--wait", "--timeout", patience.String(), "--rate-limit=2MiB/s", "--brokers", broker)
	if err != nil {
		return err
	}
	if err := sender.Succeed(ctx); err != nil {
		return err
	}
	f.published.Add(1)
	return os.Remove(filepath.Join(f.Dir, name))
}

// produce adds chunks to the long file, one for each partition in turn.
func (f *traffic) produce(chunks int) {
	const partitions = 12
	for range chunks {
		check(f.t, f.kafka.ProduceSync(f.t.Context(), f.long.Records(int32(f.produced%partitions), f.produced)...).FirstErr())
		f.produced++
	}
}

// awaitProgress adds to the long file, and waits until a file that is begun after now has been published.
func (f *traffic) awaitProgress() {
	f.t.Helper()
	want := f.published.Load() + 2
	f.produce(12)
	await(f.t, &plane.ProcessGroup, "another file", func() error {
		select {
		case <-f.ended:
			f.t.Fatal(f.failure)
		default:
		}
		return unless(f.published.Load() >= want, "%d are published", f.published.Load())
	})
}

// finish completes the long file, and compares every file with its object.
func (f *traffic) finish(store *services.S3, awaitPublished func(path string)) {
	f.stopping.Store(true)
	<-f.ended
	check(f.t, f.failure)
	f.produce(f.long.Count() - f.produced)
	awaitPublished(f.long.Path)
	checkObject(f.t, store, f.long.Path, f.long.Data)
	for n := range f.published.Load() {
		name, data := numbered(n)
		checkObject(f.t, store, name, data)
	}
}
