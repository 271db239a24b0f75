package system

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"chunkline/coordinator/api"
	"chunkline/deploy/testing/rig"
	"chunkline/source/chunk"
)

// awaitFile waits until a directory has a file with the given content.
func (p *pipeline) awaitFile(dir, path string, want []byte) {
	p.t.Helper()
	p.await(path+" to arrive in "+dir, func() error {
		got, err := os.ReadFile(filepath.Join(dir, path))
		if err == nil && !bytes.Equal(got, want) {
			return fmt.Errorf("it has %d other bytes", len(got))
		}
		return err
	})
}

func TestAFailedDumpDoesNotCostTheGoodOneBeforeIt(t *testing.T) {
	r := newReceiver(t, rig.Config{Directory: true})
	dir, good := t.TempDir(), random(40<<20)
	writeFile(t, dir, "db", good)
	r.run(0, "send", dir)
	r.run(1, "send", "--name", "db", "--exec", "--", "/bin/sh", "-c", "head -c 41943040 /dev/urandom; exit 3")

	r.start()
	r.awaitFile(r.Directory, "db", good)
	r.awaitNoLeftovers()
}

func TestTheOlderIsPublishedWhenTheNewerGetsStuck(t *testing.T) {
	p := start(t, rig.Config{Workers: 1, CoordinatorFlags: []string{"--stuck-after", "1s"}})
	older, newer := small("file"), small("file")
	newer.Created = older.Created.Add(1)
	p.stage(newer.Records(0, 0))
	p.produce(older.All(0))
	p.await("the older one", func() error {
		_, err := p.Read(p.ctx, older.Path)
		return err
	})
	p.holds(older.Path, older.Data)

	p.produce(newer.Records(0, 1, 2))
	p.arrives(newer)
	p.quiet()
}

func TestTheOlderWaitsWhileTheNewerIsOnItsWay(t *testing.T) {
	p := start(t, rig.Config{Workers: 1})
	older, newer := small("file"), small("file")
	newer.Created = older.Created.Add(1)
	p.stage(newer.Records(0, 0))
	p.stage(older.All(0))
	mentions(t, p.Workers()[0].Stderr(), "a newer generation is on its way")
	p.absent(older)

	p.produce(newer.Records(0, 1, 2))
	p.arrives(newer)
	p.quiet()
}

func TestSitesThatWereAwayGetTheLastDelta(t *testing.T) {
	p := start(t, rig.Config{Workers: 1})
	dir, data, away, state := t.TempDir(), random(18<<20), t.TempDir(), t.TempDir()
	send := func(groups string) {
		data[len(data)/2]++
		data = append(data, "tail"...)
		writeFile(t, dir, "f", data)
		result := p.run(0, "send", "--delta", "--wait-for", groups, "--state-dir", filepath.Join(p.Dir, "sender"), dir)
		if strings.Contains(result.Stderr, "in full") {
			t.Fatalf("a delta was sent again: %s", result.Stderr)
		}
	}
	receive := func(dir, state, group string) *rig.Process {
		receiver, err := p.Command("receive", rig.Override([]string{dir, "--group", group, "--state-dir", state}, briskReceiver)...)
		must(t, err)
		return receiver
	}
	group := p.Group + "-away"
	receiver := receive(away, state, group)
	send(p.Group + "," + group)
	must(t, receiver.Stop(stopLimit))
	for range 3 {
		send(p.Group)
	}

	receiver = receive(away, state, group)
	p.awaitFile(away, "f", data)
	fresh := t.TempDir()
	receive(fresh, t.TempDir(), p.Group+"-new")
	p.awaitFile(fresh, "f", data)

	// The receiver loses its ledger while it is two versions behind.
	must(t, receiver.Stop(stopLimit))
	send(p.Group)
	send(p.Group)
	receive(away, t.TempDir(), group)
	p.awaitFile(away, "f", data)
}

// deltaOf returns the next version of base, in which one chunk differs, and its records.
func deltaOf(base *rig.File, changed int) (*rig.File, []chunk.Record) {
	f := rig.NewFile(base.Path, slices.Clone(base.Data), base.ChunkSize)
	f.Created = base.Created.Add(time.Millisecond)
	f.Data[int64(changed)*f.ChunkSize]++
	var records []chunk.Record
	for i := range f.Count() {
		c := f.Chunk(i)
		if i == changed {
			records = append(records, c)
			continue
		}
		if i == 0 || i == changed+1 {
			records = append(records, chunk.Record{File: c.File, Index: c.Index, Base: &base.Generation})
		}
		run, sum := &records[len(records)-1], sha256.Sum256(c.Value)
		run.Value = append(run.Value, sum[:]...)
		run.CRC, run.Last, run.FileCRC = chunk.Checksum(run.Value), c.Last, c.FileCRC
	}
	return f, records
}

func TestABacklogOf200DeltasEndsWithTheLast(t *testing.T) {
	const budget = 32
	size := 1 << 20
	if os.Getenv("CHUNKLINE_TEST_FULL") == "1" {
		size = 16 << 20
	}
	versions := 200
	if rig.Racing() { // the ledger's work grows with the square of the chain; make test-real runs all of it
		versions = 50
	}
	r := newReceiver(t, rig.Config{Directory: true})
	f := rig.NewFile("image", random(size), 64<<10)
	full := f.All(0)
	var deltas []*kgo.Record
	for version := range versions {
		var records []chunk.Record
		f, records = deltaOf(f, version%f.Count())
		for i, c := range records {
			deltas = append(deltas, rig.Record(int32((version+i)%partitions), c))
		}
	}
	// The full version lacks a chunk, so the whole chain has to wait for it.
	r.produce(full[1:], deltas)
	r.start("--memory", fmt.Sprint(budget, "MiB"))
	r.deliver(small("while the chain waits"))

	r.produce(full[:1])
	for i := range 10 {
		r.deliver(small(fmt.Sprint("meanwhile/", i)))
	}
	r.await("the last version", func() error {
		file, err := r.API.File(r.ctx, f.Path)
		if err == nil && (file.ID != f.ID || file.State != api.Published) {
			return fmt.Errorf("generation %s is %s", file.ID, file.State)
		}
		return err
	})
	fileHolds(t, r.Directory, f.Path, f.Data)
	checkPeak(t, r.process, budget)
	r.awaitNoLeftovers()
}

func TestPartlyStagedFilesSurviveTheLossOfAllCoordinators(t *testing.T) {
	p := start(t, rig.Config{Workers: 1})
	dir, data := t.TempDir(), random(3<<20)
	sendDelta := func() string {
		data[0]++
		writeFile(t, dir, "delta", data)
		result := p.run(0, "send", "--delta", "--state-dir", filepath.Join(p.Dir, "sender"), dir)
		p.holds("delta", data)
		return result.Stdout + result.Stderr
	}
	sendDelta()
	taken, inParts, inSegments := small("taken"), large("in parts"), small("in segments")
	p.deliver(taken)
	p.remove(taken)
	p.quiet()
	p.stage(stripe(inParts, 0), inSegments.Records(0, 0, 1))
	p.await("the commits to say that only those two are unfinished", func() error { return p.onlyUnfinishedFrom(inSegments, inParts) })

	p.wipe(p.Coordinators[0])
	p.produce(stripe(inParts, 1), inSegments.Records(1, 2))
	p.arrives(inParts, inSegments)
	p.caughtUp()
	p.absent(taken)
	if output := sendDelta(); !strings.Contains(output, "left out") || strings.Contains(output, "in full") {
		t.Errorf("the new ledger did not take a delta on the file that it found: %s", output)
	}
}

// finished waits until the commits say that no file is unfinished, so that a new ledger would read nothing again.
func (p *pipeline) finished() {
	p.t.Helper()
	p.quiet()
	p.await("the commits to say that all is finished", func() error { return p.onlyUnfinishedFrom() })
}

// onlyUnfinishedFrom checks that each commit's metadata names its own offset, or the first record of one of the files.
func (p *pipeline) onlyUnfinishedFrom(files ...*rig.File) error {
	committed, err := p.Committed(p.ctx)
	if err != nil {
		return err
	}
	want := map[int32]int64{}
	for _, r := range slices.Backward(p.everything(p.Topic)) {
		if slices.ContainsFunc(files, func(f *rig.File) bool { return bytes.HasPrefix(r.Key, []byte(f.ID)) }) {
			want[r.Partition] = r.Offset
		}
	}
	for number, o := range committed[p.Topic] {
		first, unfinished := want[number]
		if !unfinished {
			first = o.At
		}
		if !strings.HasSuffix(o.Metadata, fmt.Sprint(" unfinished=", first)) {
			return fmt.Errorf("partition %d has %q, want %d", number, o.Metadata, first)
		}
	}
	return nil
}

func TestSupersededNamesTheSenderWhoseClockIsAhead(t *testing.T) {
	p := start(t, rig.Config{Workers: 1})
	ahead := small("report.csv")
	ahead.Source, ahead.Created = "berlin", ahead.Created.Add(3*time.Minute)
	p.deliver(ahead)
	dir := t.TempDir()
	writeFile(t, dir, ahead.Path, random(100))
	result, err := p.Run(p.ctx, "send", "--wait", "--source", "tokyo", dir)
	must(t, err)
	mentions(t, result.Stdout+result.Stderr, "superseded", "berlin", ahead.Created.Format(time.RFC3339Nano), "clocks")
}
