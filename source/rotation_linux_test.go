package source_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"chunkline/source"
	"chunkline/source/event"
)

// logging is a rig with a program that writes numbered lines to app.log, which the real logrotate rotates.
type logging struct {
	*rig
	config  string
	writer  *os.File
	written []byte
}

func newLogging(t *testing.T, directives string) *logging {
	if _, err := exec.LookPath("logrotate"); err != nil {
		t.Skip(err)
	}
	r := &logging{rig: newRig(t), config: filepath.Join(t.TempDir(), "logrotate.conf")}
	directives = strings.ReplaceAll(strings.ReplaceAll(directives, ", ", "\n"), "ELSEWHERE", t.TempDir())
	r.must(os.WriteFile(r.config, fmt.Appendf(nil, "%q {\nrotate 9\ncreate\n%s\n}\n", r.local("app.log"), directives), 0o600))
	r.must(os.Chmod(r.dir, 0o700))
	r.reopen()
	t.Cleanup(func() { r.writer.Close() })
	return r
}

func (r *logging) reopen() {
	next, err := os.OpenFile(r.local("app.log"), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	r.must(err)
	r.writer.Close()
	r.writer = next
}

func (r *logging) say(lines int) {
	for range lines {
		line := fmt.Appendf(nil, "line at byte %d\n", len(r.written))
		_, err := r.writer.Write(line)
		r.must(err)
		r.written = append(r.written, line...)
	}
}

// rotate runs logrotate. The writer then says some more lines before it reopens its log.
func (r *logging) rotate(late int) {
	r.Helper()
	if output, err := exec.Command("logrotate", "--force", "--state", r.config+".state", r.config).CombinedOutput(); err != nil {
		r.Fatalf("%v: %s", err, output)
	}
	r.say(late)
	r.reopen()
}

func (r *logging) watchLogs() job {
	cfg := source.WatchConfig{Config: r.cfg, MinAge: quiet, MaxWait: quiet}
	return r.start(func(ctx context.Context) error { return source.Watch(ctx, cfg, r.dir) })
}

// arrives waits for the last line, and then wants every line to remain, in order.
func (r *logging) arrives() {
	r.Helper()
	var got []byte
	lines := bytes.SplitAfter(r.written, []byte("\n"))
	r.await("the last line", func() bool {
		got = slices.Concat(r.remaining("app.log")...)
		return bytes.HasSuffix(got, lines[len(lines)-2])
	})
	if !bytes.Equal(got, r.written) {
		r.Fatalf("what remains is %q, want %q\n%s", r.remaining("app.log"), r.written, &r.log)
	}
}

func TestEveryLineOfARotatedLogArrivesOnce(t *testing.T) {
	for name, c := range map[string]struct{ directives, prefix, include string }{
		"left out":           {"nocompress", "", "*.log"},
		"included":           {"nocompress", "", "*"},
		"dated":              {"nocreate", "{yyyy}", "*.log"},
		"compressed":         {"compress", "", "*.log"},
		"compressed by date": {"compress", "{yyyy}", "*"},
		"compressed later":   {"compress, delaycompress", "", "*"},
		"moved away":         {"compress, olddir ELSEWHERE", "", "*"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newLogging(t, c.directives)
			r.cfg.Prefix, r.cfg.Include = c.prefix, []string{c.include}
			r.say(1)
			watcher := r.watchLogs()
			r.arrives()
			for range 2 {
				r.say(3)
				r.rotate(2)
				r.say(1)
				r.arrives()
			}
			for range 3 { // in quick succession
				r.say(2)
				r.rotate(0)
			}
			r.say(1)
			r.arrives()
			if strings.Contains(c.directives, "olddir") {
				return // which a new watcher does not know
			}

			// Once the log's outcome is reported, the journal has it too.
			r.await("the report", func() bool { return r.reportedLast("app.log") })
			r.must(watcher.stop())
			for range 3 {
				r.say(2)
				r.rotate(0)
			}
			r.say(1)
			r.watchLogs()
			r.arrives()
		})
	}
}

// reportedLast reports whether a name's newest generation has been reported as sent.
func (r *rig) reportedLast(name string) bool {
	received := r.received()
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.ContainsFunc(r.results, func(result source.Result) bool {
		all := received[result.Path]
		return path.Base(result.Path) == name && len(all) > 0 && all[len(all)-1].ID == result.ID
	})
}

func TestCopytruncateLeavesEveryLineThatWasSent(t *testing.T) {
	for directives, unsent := range map[string]int{"copytruncate": 2, "copytruncate, compress": 2, "copytruncate, olddir ELSEWHERE": 0} {
		t.Run(directives, func(t *testing.T) {
			r := newLogging(t, directives)
			r.cfg.Include = []string{"*.log"}
			r.watchLogs()
			for round := range 3 {
				for range 2 {
					r.say(round + 1)
					r.arrives()
				}
				r.say(unsent) // which only the copy has
				r.rotate(0)
			}
			r.say(1)
			r.arrives()
		})
	}
}

func TestFileThatIsNoLogIsReplacedUnderMaxWait(t *testing.T) {
	r := newRig(t)
	r.cfg.Include = []string{"db"}
	r.drop("db", []byte("one"))
	r.watchRestless()
	r.awaitSent(1)
	r.drop("db.1", []byte("another file, which is left out"))
	r.drop("db", []byte("two"))
	r.awaitSent(2)
	r.writeAt("db", 0, []byte("three"))
	r.awaitSent(3)
	r.expect(r.received()["db"], []byte("one"), []byte("two"), []byte("three"))
	r.equal("lineages", []string{lineages(r.received()["db"])}, "---")
}

func TestFileThatWasRotatedBeforeTheWatchersTimeIsKept(t *testing.T) {
	r := newRig(t)
	r.writeOn(1, "log.1", 10)
	r.watchRestless()
	for i := range 2 {
		r.awaitSent(i + 1)
		r.write("log.tmp", 10)
		r.must(os.Chtimes(r.local("log.tmp"), time.Time{}, time.Now()))
		r.must(os.Rename(r.local("log.tmp"), r.local("log.1")))
	}
	r.awaitSent(3)
	r.equal("lineages", []string{lineages(r.received()["log.1"])}, "-aa")
}

func TestFileThatAfterHasMovedIsNotTakenForARotatedLog(t *testing.T) {
	r := newAnswering(t)
	r.watchWith(source.WatchConfig{After: source.Move, MoveTo: t.TempDir(), MaxWait: time.Hour})
	for i, content := range []string{"one", "two"} {
		r.drop("f", []byte(content))
		r.tellKept(r.sent(i+1), "f~")
		r.awaitGone("f")
	}
	r.sendMarker()
	r.expect(r.received()["f"], []byte("one"), []byte("two"))
}

func TestRotatedLogGoesInFullUnderDelta(t *testing.T) {
	r := newAnswering(t)
	r.cfg.Delta, r.cfg.ChunkSize, r.cfg.Include = true, 4096, []string{"log"}
	data := r.write("log", 3*4096)
	r.watchWith(source.WatchConfig{MaxWait: quiet})
	r.sent(1)
	writer, err := os.OpenFile(r.local("log"), os.O_WRONLY|os.O_APPEND, 0)
	r.must(err)
	r.tell(0, event.TypePublished, "a", r.sent(1))
	r.receipt(1)
	r.must(os.Rename(r.local("log"), r.local("log.1")))
	_, err = writer.WriteString("late")
	r.must(errors.Join(err, writer.Close()))
	r.sent(2)
	r.expect(r.received()["log"], data, append(data, "late"...))
}

// A site that reads a log after its successor keeps every generation that the log's last one needs or spares.
func TestRotatedLogEndsWithAGenerationThatNeedsNoOther(t *testing.T) {
	for name, late := range map[string]string{"with late lines": "late", "without": ""} {
		t.Run(name, func(t *testing.T) {
			r := newRelated(t)
			r.cfg.Include = []string{"log"}
			data := r.write("log", related)
			r.watchWith(source.WatchConfig{MaxWait: quiet})
			published := func(n int) {
				r.tell(0, event.TypePublished, "a", r.sent(n))
				r.receipt(n)
			}
			published(1)
			writer, err := os.OpenFile(r.local("log"), os.O_WRONLY|os.O_APPEND, 0)
			r.must(err)
			_, err = writer.WriteString("more")
			r.must(errors.Join(err, writer.Close()))
			published(2)
			r.borrows("log", r.sent(1), data, slices.Concat(data, []byte("more")))

			writer, err = os.OpenFile(r.local("log"), os.O_WRONLY|os.O_APPEND, 0)
			r.must(err)
			r.must(os.Rename(r.local("log"), r.local("log.1")))
			_, err = writer.WriteString(late)
			r.must(errors.Join(err, writer.Close()))
			published(3)
			r.spares("log", false)
			r.expect(r.received()["log"][2:], slices.Concat(data, []byte("more"+late)))

			// The successor has no receipt when it grows, as while a site is down.
			next := r.write("log", related)
			r.sent(4)
			r.spares("log", true)
			r.drop("log", append(next, "more"...))
			r.sent(5)
			r.spares("log", false)
		})
	}
}
