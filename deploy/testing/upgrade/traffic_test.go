//go:build upgrade

package upgrade

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"chunkline/coordinator/api"
	"chunkline/deploy/testing/faults"
	"chunkline/deploy/testing/rig"
	"chunkline/source/chunk"
)

// An interrupted file has a whole stripe of 16 MiB in Kafka, and some of the next.
const (
	interruptedSize   = 26 << 20
	interruptedAt     = 20 << 20
	interruptedChunks = interruptedSize / (64 << 10)
)

// failingExecutor fails for the paths that traffic gives it, so that runs back off.
var failingExecutor = []string{"--on-published-exec", `/bin/sh -c 'case $CHUNKLINE_FILE_PATH in *-unwelcome) exit 1; esac'`}

// interrupted is a file whose released sender was killed. The sender is named after the path.
type interrupted struct {
	path, name, generation, upload string
	flags                          []string
}

// interrupt leaves a file with a journal, an open upload and a segment.
func (p *pipeline) interrupt(path string, flags ...string) interrupted {
	p.t.Helper()
	return p.interruptFile(interrupted{path: path, name: p.write(path, interruptedSize), flags: flags})
}

// interruptDelta is interrupt for a delta, which has references both before and after the interruption.
func (p *pipeline) interruptDelta(path string) interrupted {
	p.t.Helper()
	f := interrupted{path: path, name: p.write(path, interruptedSize), flags: []string{"--delta"}}
	p.send(released, path, f.name, "--delta", "--chunk-size", "64KiB")
	copy(p.sent[path][1<<20:], random(interruptedSize-2<<20))
	must(p.t, os.WriteFile(f.name, p.sent[path], 0o644))
	return p.interruptFile(f)
}

func (p *pipeline) interruptFile(f interrupted) interrupted {
	p.t.Helper()
	path := f.path
	segments := p.status().Segments
	link, err := faults.NewKafkaProxy(servers.Kafka.Brokers[0], faults.Link{Quota: interruptedAt})
	must(p.t, err)
	defer link.Close()
	p.UseProgram(released.chunkline)
	sender, err := p.StartSender(path, "send", append([]string{f.name, "--brokers", link.Addr(), "--memory", "1MiB", "--chunk-size", "64KiB"}, f.flags...)...)
	must(p.t, err)
	// The second stripe becomes a segment once it has lingered, and the journal has long been written by then.
	p.awaitStatus("a segment", func(s api.Status) bool { return s.Segments > segments })
	sender.Kill()
	if journal, err := filepath.Glob(filepath.Join(p.Dir, "sender-"+path, "*")); len(journal) == 0 {
		p.t.Fatalf("the sender of %s has left no journal (error: %v)", path, err)
	}

	must(p.t, p.AwaitCaughtUp(p.ctx))
	file, err := p.AwaitState(p.ctx, path, api.Receiving)
	must(p.t, err)
	uploads, err := p.Uploads(p.ctx, path)
	must(p.t, err)
	staged, err := p.Staged(p.ctx)
	must(p.t, err)
	if len(uploads) != 1 || len(staged) <= segments {
		p.t.Fatalf("%s has the uploads %q, and staging holds %q, of which %d were there before", path, uploads, staged, segments)
	}
	f.generation, f.upload = file.ID, uploads[0]
	return f
}

// resume has a sender finish the file from the released sender's journal.
func (p *pipeline) resume(r release, f interrupted) {
	p.t.Helper()
	if uploads, err := p.Uploads(p.ctx, f.path); len(uploads) != 1 || uploads[0] != f.upload {
		p.t.Errorf("%s has the uploads %q, want the released worker's %s (error: %v)", f.path, uploads, f.upload, err)
	}
	before := p.recordCount()
	p.send(r, f.path, append([]string{f.name, "--chunk-size", "64KiB"}, f.flags...)...)
	file, err := p.AwaitState(p.ctx, f.path, api.Published)
	must(p.t, err)
	if again := p.recordCount() - before; file.ID != f.generation || again > interruptedChunks/2 {
		p.t.Errorf("the %s sender sent %d of %d chunks as generation %s, want the rest of %s", r.name, again, interruptedChunks, file.ID, f.generation)
	}
}

// holdMarker leaves a marker that waits for a file's last chunk. The function that it returns sends that chunk.
func (p *pipeline) holdMarker() (release func()) {
	p.t.Helper()
	data, marker := rig.NewFile("run/data", random(2000), 1000), rig.NewFile("run/_DONE", nil, 1000)
	last := marker.Chunk(0)
	last.After = &chunk.Position{Topic: p.Topic, Offsets: []int64{1}}
	must(p.t, p.Produce(p.ctx, data.Records(0, 0)[0], rig.Record(0, last)))
	held := func(s api.Status) bool {
		return slices.ContainsFunc(s.HeldMarkers, func(m api.HeldMarker) bool { return strings.Contains(m.Reason, data.Path) })
	}
	p.awaitStatus("the marker to be held", held)
	return func() {
		p.t.Helper()
		if s := p.status(); !held(s) {
			p.t.Errorf("the marker is no longer held: %+v", s.HeldMarkers)
		}
		must(p.t, p.Produce(p.ctx, data.Records(0, 1)...))
		p.sent[data.Path], p.sent[marker.Path] = data.Data, nil
	}
}

func (p *pipeline) recordCount() (count int64) {
	p.t.Helper()
	ends, err := p.Admin.ListEndOffsets(p.ctx, p.Topic)
	must(p.t, cmp.Or(err, ends.Error()))
	ends.Each(func(end kadm.ListedOffset) { count += end.Offset })
	return count
}

// traffic sends files with the released sender, and the records for which the new format
// has rules of its own. Until the switch those must apply as the release applies them.
func (p *pipeline) traffic() {
	p.t.Helper()
	round := fmt.Sprint("round", len(p.samples))
	before := p.status()
	replyTo := p.Topic + ".events.replies"

	// The first version comes last, when newer ones have pushed it out of the path's history.
	var records []*kgo.Record
	late := rig.NewFile(round+"-versions", random(100), 1000)
	late.ReplyTo = replyTo
	for range 20 {
		version := rig.NewFile(late.Path, random(100), 1000)
		records, p.sent[late.Path] = append(records, version.All(0)...), version.Data
	}
	records = append(records, late.All(0)...)
	for partition := range int32(4) { // so that each worker gets some
		ahead, damaged := rig.NewFile(fmt.Sprint(round, "-ahead", partition), random(100), 1000), rig.NewFile(fmt.Sprint(round, "-damaged", partition), random(100), 1000)
		ahead.Created, ahead.ReplyTo, damaged.ReplyTo = ahead.Created.Add(2*time.Hour), replyTo, replyTo
		records = append(records, ahead.Records(partition, 0)[0], damaged.Records(partition, 0)[0])
		records[len(records)-1].Value[0]++
	}
	// A version is cancelled after it was announced, a reference has no base, and another sender's clock is behind.
	good, cancelled := rig.NewFile(round+"-cancelled", random(2000), 1000), rig.NewFile(round+"-cancelled", random(2000), 1000)
	reference := chunk.Record{File: rig.NewFile(round+"-baseless", random(2000), 1000).File, Base: &good.Generation, Value: random(32)}
	reference.CRC = chunk.Checksum(reference.Value)
	behind := rig.NewFile(late.Path, random(100), 1000)
	behind.Created, behind.Source = late.Created, "behind"
	records = slices.Concat(records, cancelled.Records(1, 0), good.All(1), behind.All(0), []*kgo.Record{
		rig.Record(1, chunk.Record{File: cancelled.File, Cancel: "it failed"}), rig.Record(2, reference),
	})
	must(p.t, p.Produce(p.ctx, records...))

	p.send(released, "steady", p.write(round+"-small", 2500), p.write(round+"-unwelcome", 100), p.write(round+"-parts", 17<<20))
	p.await("the round to take effect", func() error {
		s, err := p.API.Status(p.ctx)
		if err == nil && (s.DeadLetters < before.DeadLetters+8 || s.Runs.Failing == 0) {
			return errors.New("dead letters or the failing run are missing")
		}
		return err
	})
}
