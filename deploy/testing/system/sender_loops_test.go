package system

import (
	"path/filepath"
	"strings"
	"testing"

	"chunkline/deploy/testing/rig"
)

func TestSenderRefusesTheDestinationOfItsOwnTopic(t *testing.T) {
	p := start(t, rig.Config{})
	dir := t.TempDir()
	writeFile(t, dir, "sub/f", []byte("content"))
	// It may be the sender that comes first.
	first, err := p.StartSender("first", "watch", dir, "--min-age", "100ms", "--after", "delete")
	must(t, err)
	p.awaitOutput(first, 1, "sent sub/f")
	p.awaitOutput(p.plain("receive", dir), 1, "received sub/f")
	p.exits(first, "would send its files back", dir)
	fileHolds(t, dir, "sub/f", []byte("content"))

	before := p.recordCount()
	for _, args := range [][]string{{"watch", dir}, {"watch", filepath.Join(dir, "sub")}, {"send", "--changed", dir}, {"send", "--changed", filepath.Join(dir, "sub")}} {
		mentions(t, p.run(1, args[0], args[1:]...).Stderr, "would send its files back", "--topic")
	}
	if added := p.recordCount() - before; added != 0 {
		t.Errorf("the refused senders added %d records", added)
	}
}

func TestSenderRefusesTheDirectoryOfItsTopicsWorkers(t *testing.T) {
	p := start(t, rig.Config{Workers: 1, Directory: true})
	p.exits(p.watch(p.Directory), "would send its files back")
}

func TestSenderLeavesOutADestinationBelowItsDirectory(t *testing.T) {
	p := start(t, rig.Config{})
	dir := t.TempDir()
	incoming := filepath.Join(dir, "incoming")
	p.plain("receive", incoming)
	watcher := p.watch(dir)
	for _, name := range []string{"one", "two"} { // the copy of the first would be due before the second
		writeFile(t, dir, name, []byte(name))
		p.awaitOutput(watcher, 1, "published "+name)
		fileHolds(t, incoming, name, []byte(name))
	}
	must(t, watcher.Stop(stopLimit))
	mentions(t, watcher.Stderr(), "leaving out a directory that this topic is delivered to")
	repeated := p.run(0, "send", "--changed", dir).Stdout + p.run(0, "send", "--changed", dir).Stdout
	if count := p.chunkCount(); count != 4 || strings.Contains(watcher.Stdout()+repeated, "incoming") {
		t.Errorf("the topic has %d records, want each file once from each sender:\n%s%s", count, watcher.Stdout(), repeated)
	}
}

func TestSenderRelaysADestinationToAnotherTopic(t *testing.T) {
	p := start(t, rig.Config{})
	outgoing, relay, final, onward := t.TempDir(), t.TempDir(), t.TempDir(), p.Topic+"-onward"
	writeFile(t, outgoing, "a/f", []byte("content"))
	p.plain("receive", relay)
	last := p.plain("receive", final, "--topic", onward)
	p.run(0, "send", "--wait", outgoing)
	p.watch(relay, "--topic", onward)
	p.awaitOutput(last, 1, "received a/f")
	fileHolds(t, final, "a/f", []byte("content"))
	if sent := p.run(0, "send", "--changed", "--topic", onward, "--prefix", "again", relay).Stdout; strings.Count(sent, "published ") != 1 {
		t.Errorf("want only the delivered file sent, and none of the receiver's own:\n%s", sent)
	}
}
