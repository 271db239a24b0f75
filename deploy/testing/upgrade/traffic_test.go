//go:build upgrade

package upgrade

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"chunkline/coordinator/api"
	"chunkline/deploy/testing/faults"
	"chunkline/deploy/testing/rig"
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
type interrupted struct{ path, name, generation, upload string }

// interrupt leaves a file with a journal, an open upload and a segment.
func (p *pipeline) interrupt(path string) interrupted {
	p.t.Helper()
	f := interrupted{path: path, name: p.write(path, interruptedSize)}
	segments := p.status().Segments
	link, err := faults.NewKafkaProxy(servers.Kafka.Brokers[0], faults.Link{Quota: interruptedAt})
	must(p.t, err)
	defer link.Close()
	p.UseProgram(released.chunkline)
	sender, err := p.StartSender(path, "send", f.name, "--brokers", link.Addr(), "--memory", "1MiB", "--chunk-size", "64KiB")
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
	p.send(r, f.path, f.name, "--chunk-size", "64KiB")
	file, err := p.AwaitState(p.ctx, f.path, api.Published)
	must(p.t, err)
	if again := p.recordCount() - before; file.ID != f.generation || again > interruptedChunks/2 {
		p.t.Errorf("the %s sender sent %d of %d chunks as generation %s, want the rest of %s", r.name, again, interruptedChunks, file.ID, f.generation)
	}
}

func (p *pipeline) recordCount() (count int64) {
	p.t.Helper()
	ends, err := p.Admin.ListEndOffsets(p.ctx, p.Topic)
	must(p.t, cmp.Or(err, ends.Error()))
	ends.Each(func(end kadm.ListedOffset) { count += end.Offset })
	return count
}

// traffic sends files with the released sender, and the records for which format 3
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
