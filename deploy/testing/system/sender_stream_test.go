package system

import (
	"path/filepath"
	"syscall"
	"testing"

	"chunkline/coordinator/api"
	"chunkline/deploy/testing/rig"
)

func TestSenderNeverReplacesAGoodDumpWithABrokenOne(t *testing.T) {
	p := start(t, rig.Config{Workers: 1})
	dir, good := t.TempDir(), random(2*defaultChunk)
	writeFile(t, dir, "good", good)
	writeFile(t, dir, "broken", random(3*defaultChunk/2))
	dump := func(script, file string) []string {
		return []string{"--name", "db.sql", "--wait", "--meta", "db=a,b=c", "--exec", "--", "/bin/sh", "-c", script, filepath.Join(dir, file)}
	}
	p.run(0, "send", dump(`/bin/cat "$0"`, "good")...)
	latest := p.arrivesAt("db.sql", good)
	if latest.Meta["db"] != "a,b=c" {
		t.Errorf("the metadata is %v", latest.Meta)
	}
	cancelled := func(reason string) {
		t.Helper()
		var err error
		previous := latest.ID
		latest, err = p.AwaitFile(p.ctx, "db.sql", func(f api.File) bool { return f.ID != previous && f.State == api.Failed })
		must(t, err)
		mentions(t, latest.Reason, reason)
		p.holds("db.sql", good)
	}

	p.run(1, "send", dump(`/bin/cat "$0"; exit 3`, "broken")...)
	cancelled("exit status 3")
	p.run(1, "send", dump(`/bin/cat "$0"; kill -KILL $$`, "broken")...)
	cancelled("killed")

	before := p.recordCount()
	sender, err := p.Command("send", dump(`/bin/cat "$0"; exec /bin/sleep 300`, "broken")...)
	must(t, err)
	p.awaitRecordCount(sender, before+1)
	must(t, sender.Signal(syscall.SIGTERM))
	result, err := sender.Result(p.ctx)
	must(t, err)
	mentions(t, result.Stderr, "interrupted")
	cancelled("stopped")
	p.quiet()
}
