package source_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"

	"chunkline/source"
	"chunkline/source/timetable"
)

// backlog writes files that take hours at the rate limit, and fill the queues of two sizes and the outbox.
func (r *rig) backlog() {
	r.cfg.First, r.cfg.RateLimit, r.cfg.ChunkSize = []string{"urgent/"}, 256<<10, 16<<10
	for i := range 140 {
		r.sparse(fmt.Sprintf("bulk/%03d", i), 1<<20)
	}
	r.sparse("bulk/large", 1<<30)
}

func (r *rig) sparse(name string, size int64) {
	r.write(name, 0)
	r.must(os.Truncate(r.local(name), size))
}

// awaitUrgent waits for a file, and fails if it has waited for others, or shared the link with them to their ends.
func (r *rig) awaitUrgent(name string, allowed int) {
	r.Helper()
	var sent []string
	r.await(name, func() bool {
		sent, _ = r.reported()
		return slices.Contains(sent, name) || len(sent) > allowed
	})
	if !slices.Contains(sent, name) {
		r.Fatalf("%q went before %s", sent, name)
	}
}

func TestFirstFilesPassABacklog(t *testing.T) {
	for _, mirror := range []bool{false, true} {
		t.Run(fmt.Sprint("send, mirror ", mirror), func(t *testing.T) {
			r := newRig(t, kfake.SeedTopics(1, eventsTopic))
			r.backlog()
			r.cfg.Mirror, r.cfg.Compression = mirror, source.CompressNone
			r.write("urgent/report", 100<<10)
			r.sendAll()
			r.awaitUrgent("urgent/report", 1)
		})
		t.Run(fmt.Sprint("watch, mirror ", mirror), func(t *testing.T) {
			r := newRig(t, kfake.SeedTopics(1, eventsTopic))
			r.backlog()
			r.cfg.Mirror, r.cfg.Compression = mirror, source.CompressNone
			r.must(os.Mkdir(r.local("urgent"), 0o755))
			r.watch(quiet)
			r.await("the backlog to begin", func() bool {
				return slices.ContainsFunc(r.kafka.PartitionInfos(topic), func(p *kfake.PartitionInfo) bool { return p.HighWatermark > 3 })
			})
			r.write("urgent/report", 100<<10)
			r.awaitUrgent("urgent/report", 12) // a loaded machine may take that long to notice it
		})
	}
}

func TestOtherFilesPauseForAFirstOneAndGoOn(t *testing.T) {
	r := newRig(t)
	r.cfg.First, r.cfg.ChunkSize = []string{"*.pdf"}, 16<<10
	files := map[string][]byte{"a": r.write("a", 100), "b": r.write("b", 2<<20), "z.pdf": r.write("z.pdf", 2<<20)}
	r.must(r.sendAll().wait())
	received, last := r.received(), map[int32]int64{}
	for _, chunk := range r.expect(received["z.pdf"], files["z.pdf"]).records {
		last[chunk.partition] = chunk.raw.Offset
	}
	urgent := received["z.pdf"][0].records
	for _, name := range []string{"a", "b"} {
		first := r.expect(received[name], files[name]).records[0]
		if end := urgent[len(urgent)-1].raw; first.raw.Timestamp.Before(end.Timestamp) || first.raw.Offset < last[first.partition] {
			t.Errorf("%s began before the first file had ended", name)
		}
	}
}

func TestAReloadCancelsAHalfSentFileThatItExcludes(t *testing.T) {
	for _, c := range []struct{ mirror, changed bool }{{}, {mirror: true}, {changed: true}} {
		t.Run(fmt.Sprintf("%+v", c), func(t *testing.T) {
			r := newRig(t, kfake.SeedTopics(1, eventsTopic))
			r.cfg.Mirror = c.mirror
			reloads := make(chan source.Reload)
			data, watcher, release := r.stall("a.iso", func() job {
				cfg := source.WatchConfig{Config: r.cfg, MinAge: quiet, Reloads: reloads}
				return r.start(func(ctx context.Context) error { return source.Watch(ctx, cfg, r.dir) })
			})
			if c.changed {
				data = r.rewrite("a.iso")
			}
			reloads <- source.Reload{Exclude: []string{"*.iso"}}
			reloads <- source.Reload{Exclude: []string{"*.iso"}} // which is taken once the first has stopped the sending
			release()
			r.await("the cancellation", func() bool { return r.logged("cancelled a half-sent file") })

			// Once the filter takes it again, it goes as a new generation.
			reloads <- source.Reload{}
			r.await("a.iso", func() bool { sent, _ := r.reported(); return slices.Contains(sent, "a.iso") })
			r.must(watcher.stop())
			generations := r.received()["a.iso"]
			r.expect(generations, nil, data)
			r.mentions(errors.New(generations[0].cancelled), "filter")
			_, failed := r.reported()
			r.equal("failed", failed)
		})
	}
}

func TestAReloadStopsAFileThatIsExcludedOnItsWay(t *testing.T) {
	r := newRig(t)
	r.cfg.RateLimit, r.cfg.ChunkSize, r.cfg.Compression = 256<<10, 16<<10, source.CompressNone
	r.sparse("a.iso", 200<<20)
	r.write("b.txt", 10)
	reloads := make(chan source.Reload)
	cfg := source.WatchConfig{Config: r.cfg, MinAge: quiet, Reloads: reloads}
	watcher := r.start(func(ctx context.Context) error { return source.Watch(ctx, cfg, r.dir) })
	r.awaitSent(1)
	reloads <- source.Reload{Exclude: []string{"*.iso"}, Timetable: timetable.Constant(256 << 10)}
	reloads <- source.Reload{Exclude: []string{"*.iso"}}
	r.sparse("c.bin", 17<<20) // which would wait in the same queue
	r.awaitSent(2)
	r.must(watcher.stop())
	sent, failed := r.reported()
	r.equal("sent", append(sent, failed...), "b.txt", "c.bin")
}
