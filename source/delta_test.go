package source_test

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"chunkline/source"
	"chunkline/source/chunk"
	"chunkline/source/event"
)

func newDelta(t *testing.T) *answering {
	r := newAnswering(t)
	r.cfg.Delta, r.cfg.ChunkSize = true, 1000
	return r
}

// publish runs Send on a directory with one file, and has group "a" publish that.
func (r *answering) publish() source.Result {
	r.Helper()
	r.results = nil
	sender := r.send(r.dir)
	r.tell(0, event.TypePublished, "a", r.sent(1))
	r.must(sender.wait())
	return r.results[0]
}

// newest returns the newest generation of the file "f".
func (r *rig) newest() *generation { return r.newestOf("f") }

func (r *rig) newestOf(path string) *generation {
	generations := r.received()[path]
	return generations[len(generations)-1]
}

// resolves checks that g makes want out of the base's content, as a worker would. It returns g's records in order
// and without repeats, such as "0-2" for a recipe and "3" for a chunk.
func (r *rig) resolves(g *generation, base chunk.Generation, old, want []byte) string {
	r.Helper()
	got, sha, ended := make([]byte, len(want)), sha256.Sum256(want), false
	var layout []string
	slices.SortStableFunc(g.records, func(a, b record) int { return int(a.Index - b.Index) })
	for _, rec := range g.records {
		if rec.Last {
			ended = rec.FileCRC == chunk.Checksum(want) && bytes.Equal(rec.SHA256, sha[:])
		}
		if rec.Base == nil {
			layout = append(layout, fmt.Sprint(rec.Index))
			copy(got[rec.Index*g.ChunkSize:], rec.Value)
			continue
		}
		last := rec.Index + rec.Chunks() - 1
		layout = append(layout, fmt.Sprint(rec.Index, "-", last))
		for f := range rec.Formulas(rec.Index) {
			value := got[f.Index*g.ChunkSize:][:f.Size]
			for _, c := range f.Copies() {
				copy(value[c.At:c.At+c.Size], old[min(c.From, int64(len(old))):])
			}
			if _, ok := f.Resolve(value); !ok || rec.Base.Path != base.Path || rec.Base.Compare(base) != 0 || !rec.BaseSecret.Proves(base.ID) {
				r.Fatalf("chunk %d refers to %+v, and not to the bytes of %+v", f.Index, rec.Base, base)
			}
		}
	}
	if !ended || !bytes.Equal(got, want) {
		r.Fatalf("the records %s do not make the file and its checksums", layout)
	}
	return strings.Join(slices.Compact(layout), " ")
}

func TestDeltaSendsOnlyTheBlocksThatDiffer(t *testing.T) {
	const block = 1024
	r := newDelta(t)
	data := r.write("f", 10*block+500)
	base := r.publish()
	r.cfg.ChunkSize = 3000 // which need not be that of the base
	for _, step := range []struct {
		edit    func(b []byte) []byte
		layout  string
		omitted int64
	}{
		{func(b []byte) []byte { return b }, "0-3", 10*block + 500},
		{func(b []byte) []byte { b[3000]++; return b }, "0-3", 9*block + 500},
		{func(b []byte) []byte { return append(b, make([]byte, 2000)...) }, "0-3 4", 10*block + 500},
		{func(b []byte) []byte { return b[:7500] }, "0-2", 7 * block},
		{func(b []byte) []byte { return slices.Insert(b, 2500, 0) }, "0-2", 7500 - block},
		{func(b []byte) []byte { return slices.Concat(b[:block], bytes.Repeat([]byte("new"), 2000), b[block:]) }, "0-0 1 2-4", 7501},
		{func(b []byte) []byte { return b[:2000] }, "0", 0},
	} {
		edited := step.edit(slices.Clone(data))
		r.drop("f", edited)
		result := r.publish()
		if got := r.resolves(r.newest(), base.Generation, data, edited); got != step.layout || result.Omitted != step.omitted {
			t.Errorf("got %s with %d bytes left out, want %s with %d", got, result.Omitted, step.layout, step.omitted)
		}
		base, data = result, edited
	}
}

func TestRecipesEndAtStripesAndAtTheFormatsLimits(t *testing.T) {
	r := newDelta(t)
	r.cfg.ChunkSize = 512 << 10
	data := r.write("f", 17<<20)
	base := r.publish()
	r.publish()
	g := r.newest()
	if got := r.resolves(g, base.Generation, data, data); got != "0-31 32-33" || g.records[1].partition != (g.records[0].partition+1)%partitions {
		t.Errorf("got %s, want a recipe for each stripe on its own partition", got)
	}

	old := data
	r.cfg.ChunkSize, base = 64, r.results[0]
	data = old[:300_000]
	r.drop("f", data)
	r.publish()
	if got := r.resolves(r.newest(), base.Generation, old, data); strings.Count(got, "-") != 2 {
		t.Errorf("got %s, want two recipes, since a formula has 32 bytes and a recipe 128 KiB", got)
	}
}

func TestDeltaFindsItsBaseAfterMuchThatIsNew(t *testing.T) {
	r := newDelta(t)
	r.cfg.ChunkSize = 32 << 10
	old := r.write("f", 1<<20)
	base := r.publish()
	data := append(r.write("f", 1<<20+1), old...)
	r.drop("f", data)
	result := r.publish()
	if got := r.resolves(r.newest(), base.Generation, old, data); !strings.HasPrefix(got, "0 1 2 ") || result.Omitted < 900<<10 {
		t.Errorf("got %s with %d bytes left out", got, result.Omitted)
	}
}

// A pipeline may have published the delta that got no receipt, and then no longer has that one's base.
func TestDeltaFollowsTheLastOneSent(t *testing.T) {
	r := newDelta(t)
	r.write("f", 5000)
	r.publish()
	data := r.write("f", 5000)
	sender := r.send(r.dir)
	r.sent(2)
	r.mentions(sender.stop(), "1 of 1 files not published")
	base := r.newest().records[0].Generation
	r.drop("f", data)
	r.publish()
	g := r.newest()
	r.equal("records", []string{r.resolves(g, base, data, data)}, "0-4")
}

func TestFailedDeltaGoesInFullWithinOneSend(t *testing.T) {
	r := newDelta(t)
	data := r.write("f", 5000)
	r.publish()
	r.results, r.cfg.WaitFor = nil, []string{"a", "b"}
	sender := r.send(r.dir)
	r.tell(0, event.TypePublished, "a", r.sent(1))
	r.tell(0, event.TypeFailed, "b", r.sent(1))
	r.tell(0, event.TypeFailed, "b", r.sent(2)) // which was no delta
	r.mentions(sender.wait(), "1 of 1 files not published")
	r.expect(r.received()["f"][2:], data)
	r.loggedTimes("sending the file in full", 1)
}

func TestWatchSendsInFullIfAnyPipelineFailsTheDelta(t *testing.T) {
	r := newDelta(t)
	data := r.write("f", 5000)
	r.watchWith(source.WatchConfig{})
	r.tell(0, event.TypePublished, "a", r.sent(1))
	r.drop("f", data)
	r.tell(0, event.TypePublished, "a", r.sent(2))
	r.tell(0, event.TypeFailed, "b", r.sent(2))
	r.tell(0, event.TypeFailed, "b", r.sent(3))
	r.mentions(r.receipt(3).Err, "failed in group b")
	generations := r.received()["f"]
	r.equal("records", []string{r.resolves(generations[1], r.sent(1), data, data)}, "0-4")
	r.expect(generations[2:], data)
}

func TestDeltaAsksForItsReceiptAndOutlivesTruncation(t *testing.T) {
	r := newDelta(t)
	data := r.write("f", 5000)
	watcher := r.watchWith(source.WatchConfig{})
	r.tell(0, event.TypePublished, "a", r.sent(1))
	r.drop("f", data)
	r.sent(2)
	r.must(watcher.stop())

	r.watchWith(source.WatchConfig{})
	r.sent(3)
	r.equal("after a restart", []string{r.resolves(r.newest(), r.sent(1), data, data)}, "0-4 4")
	r.elect(0)
	r.sent(4)
	r.equal("after the loss", []string{r.resolves(r.newest(), r.sent(1), data, data)}, "0-4 0-3 4")
}

func TestDeltaResumesAndBecomesABase(t *testing.T) {
	r := newDelta(t)
	r.cfg.ChunkSize, r.cfg.Memory = 64<<10, 1<<20
	old := r.write("f", 6<<20)
	base := r.publish()
	data := r.write("f", len(old))
	copy(data, old[:1<<20])
	copy(data[5<<20:], old[5<<20:])
	r.must(os.WriteFile(r.local("f"), data, 0o640))

	var requests atomic.Int32
	fault := r.kafka.Fault(kfake.Fault{
		Keys: []kmsg.Key{kmsg.Produce}, Err: kerr.NotEnoughReplicas, Count: -1,
		When: func(kmsg.Request) bool { return requests.Add(1) > 2 },
	})
	sender := r.send(r.dir)
	r.await("progress in the journal", func() bool {
		e, err := r.sendJournal().Get(t.Context(), "f")
		return err == nil && e.Acked.Omitted > 0
	})
	r.mentions(sender.stop(), "canceled")
	fault.Remove()
	resumed := r.publish()
	r.loggedTimes("resuming", 1)
	if got := r.resolves(r.newest(), base.Generation, old, data); !strings.HasSuffix(got, " 80-94 95") || resumed.Omitted != 2<<20-64<<10 {
		t.Errorf("got %s with %d bytes left out, want a real last chunk", got, resumed.Omitted)
	}
	r.publish()
	r.equal("records", []string{r.resolves(r.newest(), resumed.Generation, data, data)}, "0-95")
}
