package system

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"chunkline/coordinator/api"
	"chunkline/deploy/testing/rig"
	"chunkline/source/roster"
)

// outpost is one of several receivers on a pipeline's topic. Its executor notes each path that it is run for.
type outpost struct {
	p                *pipeline
	name, group, dir string
	process          *rig.Process
}

// outposts makes the test parallel, and starts receivers, which are on the roster when it returns. The names must be
// in order.
func outposts(t *testing.T, names ...string) (p *pipeline, all []*outpost) {
	p = start(t, rig.Config{Directory: true})
	var running []string
	for i, name := range names {
		all = append(all, p.outpost(name))
		running = append(running, all[i].group+" running")
	}
	p.awaitRoster(running...)
	return p, all
}

func (p *pipeline) outpost(name string) *outpost {
	o := &outpost{p: p, name: name, group: p.Group + "-" + name, dir: filepath.Join(p.Dir, name)}
	must(p.t, os.WriteFile(o.dir+".sh", []byte("#!/bin/sh\necho \"$CHUNKLINE_FILE_PATH\" >> \"$0.txt\"\n"), 0o755))
	o.start()
	return o
}

func (o *outpost) start() { o.process = o.p.receiveAs(o.name, "--on-published-exec", o.dir+".sh") }

func (o *outpost) stop() { must(o.p.t, o.process.Stop(stopLimit)) }

// awaitRuns waits until the executor has run so often, and returns its paths in order.
func (o *outpost) awaitRuns(n int) (paths []string) {
	o.p.t.Helper()
	o.p.await(fmt.Sprintf("%d runs at %s", n, o.group), func() error {
		text, _ := os.ReadFile(o.dir + ".sh.txt") // there is none before the first run
		if paths = strings.Fields(string(text)); len(paths) != n {
			return fmt.Errorf("they were for %q", paths)
		}
		return nil
	})
	return paths
}

// expireAll does what retention would to all that the topic holds.
func (p *pipeline) expireAll() {
	p.t.Helper()
	ends, err := p.Admin.ListEndOffsets(p.ctx, p.Topic)
	must(p.t, cmp.Or(err, ends.Error()))
	ends.Each(func(end kadm.ListedOffset) { p.deleteRecords(end.Partition, end.Offset) })
}

func TestSiteThatWasAwayPastRetentionCatchesUpAndNoOtherNotices(t *testing.T) {
	p, all := outposts(t, "away", "near")
	away, near, dir := all[0], all[1], t.TempDir()
	away.stop()
	files := map[string][]byte{"run/taken": random(100), "run/stays": random(100), "run/large": random(3 << 20), "run/_DONE": nil}
	for path, data := range files {
		writeFile(t, dir, path, data)
	}
	watcher, server := p.watchAndListen(dir, "--last", "_DONE")
	near.awaitRuns(len(files))
	p.awaitMetric(server, "chunkline_sender_site_lacking_files", near.group, 0)
	p.awaitMetric(server, "chunkline_sender_site_lacking_files", away.group, len(files))
	p.awaitOutput(watcher, 1, "a site lacks files")
	must(t, os.Remove(filepath.Join(near.dir, "run/taken")))
	before, err := os.Stat(filepath.Join(near.dir, "run/stays"))
	must(t, err)

	p.expireAll()
	away.start()
	p.awaitFile(away.dir, "run/_DONE", nil)
	for path, data := range files {
		if got, err := os.ReadFile(filepath.Join(away.dir, path)); err != nil || string(got) != string(data) {
			t.Errorf("the marker is there, and %s has %d bytes (%v)", path, len(got), err)
		}
	}
	p.awaitMetric(server, "chunkline_sender_site_lacking_files", away.group, 0)
	p.awaitMetric(server, "chunkline_sender_site_resent_files_total", away.group, len(files))

	// A site publishes a marker only once it has read all that came before, so near has then seen the resends.
	writeFile(t, dir, "later/_DONE", nil)
	p.awaitFile(near.dir, "later/_DONE", nil)
	near.awaitRuns(len(files) + 1)
	away.awaitRuns(len(files) + 1)
	if after, err := os.Stat(filepath.Join(near.dir, "run/stays")); err != nil || !os.SameFile(before, after) {
		t.Errorf("a file was written again at the other site (%v)", err)
	}
	if _, err := os.Stat(filepath.Join(near.dir, "run/taken")); err == nil {
		t.Error("a file that was taken has come back")
	}
}

func TestNextRunSendsANewSiteWhatKafkaHasDeleted(t *testing.T) {
	p, all := outposts(t, "old")
	dir, data := t.TempDir(), random(2<<20)
	send := func() string {
		sender, err := p.StartSender("sender", "send", "--changed", "--delta", "--last", "_DONE", "--wait-for", "all", dir)
		must(t, err)
		must(t, sender.Succeed(p.ctx))
		return sender.Stdout()
	}
	writeFile(t, dir, "image", data)
	send()
	all[0].awaitRuns(1)
	data[0]++
	writeFile(t, dir, "image", data)
	writeFile(t, dir, "_DONE", nil)
	mentions(t, send(), "unchanged and left out")

	p.expireAll()
	late := p.outpost("new")
	p.awaitRoster(late.group+" running", all[0].group+" running")
	mentions(t, send(), "sent image again to "+late.group, "sent _DONE again to "+late.group)
	p.awaitFile(late.dir, "image", data)
	late.awaitRuns(2)
	if all[0].awaitRuns(3); strings.Contains(send(), "sent") {
		t.Error("a file went again when every site had it")
	}
}

func TestAGapStaysOpenUntilEveryFolderOfAJournalIsSentAgain(t *testing.T) {
	p := start(t, rig.Config{Workers: 1, Partitions: 1})
	first, second, state, data := t.TempDir(), t.TempDir(), t.TempDir(), random(100)
	writeFile(t, first, "a", data)
	writeFile(t, second, "b", data)
	writeFile(t, second, "gone", data)
	must(t, p.Workers()[0].Stop(stopLimit))
	p.run(0, "send", "--state-dir", state, first, second)
	must(t, os.Remove(filepath.Join(second, "gone")))
	p.expireAll()
	p.addWorker()
	p.await("the gap to be on the roster", func() error {
		entries := p.everything(roster.Topic(p.Topic))
		e, err := roster.Decode(entries[len(entries)-1].Value)
		if len(e.Partitions) == 0 || len(e.Partitions[0].Gaps) == 0 {
			return fmt.Errorf("it has %+v", e)
		}
		return err
	})

	mentions(t, p.run(0, "send", "--changed", "--state-dir", state, first).Stderr, "files that other runs have sent", filepath.Join(second, "b"))
	if s := p.awaitStatus("the heartbeat", func(s api.Status) bool { return len(s.Senders) == 1 }); s.OpenGaps == 0 || s.Senders[0].Owed != 1 {
		t.Errorf("%d gaps are open and the sender owes %d files, while one is missing", s.OpenGaps, s.Senders[0].Owed)
	}
	p.run(0, "send", "--changed", "--state-dir", state, second)
	p.holds("b", data)
	p.awaitStatus("the gaps to be made good", func(s api.Status) bool { return s.OpenGaps == 0 })
}

func TestAfterWaitsForASecondSiteThatIsBehind(t *testing.T) {
	p, all := outposts(t, "first", "second")
	first, second, dir, data := all[0], all[1], t.TempDir(), random(1000)
	second.stop()
	watcher := p.watch(dir, "--after", "delete")
	p.awaitOutput(watcher, 1, "watching")
	replaceFile(t, dir, "report", data)
	p.awaitFile(first.dir, "report", data)
	p.awaitOutput(watcher, 1, "published report")
	p.awaitOutput(watcher, 1, "a site lacks files, so --after keeps them")
	mentions(t, watcher.Stderr(), second.group)

	// Only a file that the watcher has kept can reach the second site now.
	p.expireAll()
	second.start()
	p.awaitTaken(dir, "report")
	p.awaitFile(second.dir, "report", data)
	first.awaitRuns(1)
}
