//go:build upgrade

package upgrade

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"chunkline/deploy/testing/rig"
)

func TestAReceiverFinishesWhatTheReleaseHalfReceived(t *testing.T) {
	p := startReleased(t, rig.Config{Directory: true})
	receive := func(r release) *rig.Process {
		env := append(servers.Kafka.Env(), "CHUNKLINE_TOPIC="+p.Topic)
		process, err := p.Spawn("receive", r.chunkline, env, "receive", p.Directory, "--group", p.Group,
			"--state-dir", filepath.Join(p.Dir, "state"), "--lease", "4s", "--linger", "1m")
		must(t, err)
		return process
	}
	const stripe = 80
	f := rig.NewFile("half", random(2*stripe<<16), 64<<10)
	f.Stripe = stripe
	records := f.All(0)

	receiver := receive(released)
	p.send(released, "sender", p.write("whole", 100))
	whole, err := os.Stat(filepath.Join(p.Directory, "whole"))
	must(t, err)
	must(t, p.Produce(p.ctx, records[:stripe]...))
	must(t, p.AwaitCaughtUp(p.ctx))
	must(t, receiver.Stop(2*stopLimit))
	uploads, err := filepath.Glob(filepath.Join(p.Directory, ".chunkline/uploads/*.part"))
	if len(uploads) != 1 {
		t.Fatalf("the directory has the uploads %q (error: %v)", uploads, err)
	}
	// Only the upload has the first stripe now.
	committed, err := p.Committed(p.ctx)
	must(t, err)
	var read kadm.Offsets
	read.AddOffset(p.Topic, 0, committed[p.Topic][0].At, -1)
	deleted, err := p.Admin.DeleteRecords(p.ctx, read)
	must(t, errors.Join(err, deleted.Error()))

	must(t, p.Produce(p.ctx, records[stripe:]...))
	p.sent[f.Path] = f.Data
	receive(current)
	p.send(current, "sender", p.write("later", 100))
	p.everyFileArrives()
	if now, err := os.Stat(filepath.Join(p.Directory, "whole")); err != nil || !os.SameFile(whole, now) {
		t.Errorf("a file that the release had delivered was written again (error: %v)", err)
	}
}
