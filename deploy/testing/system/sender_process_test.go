package system

import (
	"fmt"
	"path/filepath"
	"testing"

	"chunkline/deploy/testing/rig"
)

func TestSenderOutlivesTheReaderOfItsOutput(t *testing.T) {
	p := start(t, rig.Config{Workers: 1})
	first, second := random(10), random(3*defaultChunk)
	writeFile(t, p.Dir, "in/first", first)
	writeFile(t, p.Dir, "in/second", second)
	// The sender starts once the pipe's only reader has closed it, so its first line meets SIGPIPE.
	shell, err := p.Shell(`mkfifo closed
{ read -r _ <closed; chunkline send --wait in && touch succeeded; } | { exec <&-; echo >closed; }
test -e succeeded`)
	must(t, err)
	must(t, shell.Succeed(p.ctx))
	mentions(t, shell.Stderr(), "results cannot be printed")
	p.holds("first", first)
	p.holds("second", second)
}

// This test is not parallel, since so many processes would starve the other tests' timers.
func TestHundredSendersShareAStateDirectory(t *testing.T) {
	if rig.Racing() {
		t.Skip("a hundred processes under the race detector take several GiB; make test-real runs this")
	}
	p := launch(t, patience, brisk(rig.Config{Workers: 1}))
	dir, senders := t.TempDir(), make([]*rig.Process, 100)
	for i := range senders {
		name := fmt.Sprint("f", i)
		writeFile(t, dir, name, []byte(name))
		var err error
		senders[i], err = p.StartSender("shared", "send", filepath.Join(dir, name))
		must(t, err)
	}
	for i, sender := range senders {
		must(t, sender.Succeed(p.ctx))
		name := fmt.Sprint("f", i)
		p.arrivesAt(name, []byte(name))
	}
}
