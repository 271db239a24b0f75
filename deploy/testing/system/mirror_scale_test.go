package system

import (
	"flag"
	"fmt"
	"path/filepath"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"chunkline/deploy/testing/rig"
)

var mirrorFiles = flag.Int("mirror-files", 500, "how many files TestOneChangedFileInALargeMirror has")

// With -v, this also gives the figures in docs/reference/mirrors.md.
func TestOneChangedFileInALargeMirror(t *testing.T) {
	t.Parallel()
	p := launch(t, patience+time.Duration(*mirrorFiles)*5*time.Millisecond, brisk(rig.Config{Directory: true}))
	dir, name := t.TempDir(), func(i int) string { return fmt.Sprintf("package-%d/module-%d/file-%d.go", i/10_000, i/100%100, i) }
	for i := range *mirrorFiles {
		writeFile(t, dir, name(i), random(200))
	}
	site := p.receiveAs("site")
	p.awaitRoster(p.Group + "-site running")
	send := func(what string) {
		began := time.Now()
		sender, err := p.StartSender("sender", "send", "--mirror", "--prefix", "app", dir)
		must(t, err)
		senderPeak := sender.FinalPeakMemory(p.ctx)
		must(t, sender.Succeed(p.ctx))
		sitePeak, err := site.PeakMemory()
		must(t, err)
		t.Logf("%s: %s; the sender's peak is %d MiB, and the site's %d MiB", what, time.Since(began).Round(10*time.Millisecond), senderPeak>>20, sitePeak>>20)
		if !rig.Racing() && (senderPeak > (64+64)<<20 || sitePeak > (256+128)<<20) {
			t.Error("that is more than their --memory and what the manual allows beyond it")
		}
	}
	send("the first send")
	must(t, site.Stop(stopLimit))
	site = p.receiveAs("site")
	p.awaitRoster(p.Group + "-site running")
	send("no change, after the site's restart")
	send("no change")

	for round := range 3 {
		changed, data := name(*mirrorFiles/2+round), random(200)
		writeFile(t, dir, changed, data)
		size := 0
		p.eachProduced(func() { send("one changed file") }, func(r *kgo.Record) {
			size += len(r.Key) + len(r.Value)
			for _, h := range r.Headers {
				size += len(h.Key) + len(h.Value)
			}
		})
		if t.Logf("it took %d bytes", size); size >= 1<<20 {
			t.Error("that is 1 MiB or more")
		}
		p.awaitFile(filepath.Join(p.Dir, "site/app"), changed, data)
	}
}
