package source_test

import (
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"chunkline/source"
	"chunkline/source/event"
	"chunkline/source/internal/model"
)

func newMarking(t *testing.T, names ...string) *answering {
	r := newAnswering(t)
	r.cfg.Last = []string{"_SUCCESS", ".done"}
	for _, name := range names {
		r.write(name, 10)
	}
	return r
}

// answer waits for as many reports after the first from as there are paths, expects just these so far, and answers
// for them.
func (r *answering) answer(kind event.Type, from int, paths ...string) {
	r.Helper()
	var got []string
	for i := range paths {
		got = append(got, r.sent(from+i+1).Path)
	}
	slices.Sort(got)
	r.equal("sent", got, paths...)
	if sent, _ := r.reported(); len(sent) != from+len(paths) {
		r.Fatalf("%q were sent, want none after %q", sent, paths)
	}
	for i := range paths {
		r.tell(0, kind, "a", r.sent(from+i+1))
	}
}

// follows checks that the marker's newest generation is later than those of the files, and that each of its last
// chunks has offsets for at least as many records as the files have.
func (r *rig) follows(marker string, files ...string) {
	r.Helper()
	received := r.received()
	g, least := received[marker][len(received[marker])-1], make([]int64, partitions)
	for _, name := range files {
		for _, other := range received[name] {
			if !g.Created.After(other.Created) || g.Source != other.Source {
				r.Errorf("%+v does not follow %+v", g.File, other.File)
			}
			for _, rec := range other.records {
				least[rec.partition]++
			}
		}
	}
	for _, rec := range g.records {
		if !rec.Last {
			continue
		}
		if rec.After == nil || rec.After.Topic != topic || len(rec.After.Offsets) != partitions {
			r.Fatalf("%s follows %+v", marker, rec.After)
		}
		for i, offset := range rec.After.Offsets {
			if offset < least[i] {
				r.Errorf("%s follows the offsets %d, want at least %d", marker, rec.After.Offsets, least)
			}
		}
	}
}

func (r *rig) failure(name string) error {
	for _, result := range r.results {
		if result.File == r.local(name) && result.Err != nil {
			return result.Err
		}
	}
	return nil
}

func TestMarkersNestAndFollowFilesThatAppearLate(t *testing.T) {
	r := newMarking(t, "_SUCCESS", ".done", "a", "sub/_SUCCESS", "sub/b")
	r.cfg.Prefix = "p"
	sender := r.send(r.dir)
	r.sent(2)
	r.write("sub/late", 10)
	r.answer(event.TypePublished, 0, "p/a", "p/sub/b")
	r.answer(event.TypePublished, 2, "p/sub/late")
	r.answer(event.TypePublished, 3, "p/sub/_SUCCESS")
	r.answer(event.TypePublished, 4, "p/.done", "p/_SUCCESS")
	r.must(sender.wait())
	r.follows("p/sub/_SUCCESS", "p/sub/b", "p/sub/late")
	r.follows("p/.done", "p/a", "p/sub/b", "p/sub/late", "p/sub/_SUCCESS")
}

func TestFailedFileHoldsOnlyTheMarkersAboveIt(t *testing.T) {
	r := newMarking(t, "_SUCCESS", "bad/_SUCCESS", "bad/f", "good/_SUCCESS")
	sender := r.send(r.dir)
	for n := 1; n <= 2; n++ {
		r.tell(0, map[string]event.Type{"bad/f": event.TypeFailed, "good/_SUCCESS": event.TypePublished}[r.sent(n).Path], "a", r.sent(n))
	}
	r.mentions(sender.wait(), "3 of 4 files not published")
	for _, marker := range []string{"_SUCCESS", "bad/_SUCCESS"} {
		r.mentions(r.failure(marker), "held back", r.local("bad/f")+" was not published: failed in group a")
	}
}

func TestStoppedSendNamesItsMarker(t *testing.T) {
	r := newMarking(t, "_SUCCESS", "f")
	sender := r.send(r.local("_SUCCESS"), r.local("f"))
	r.sent(1)
	r.mentions(sender.stop(), "2 of 2 files not published")
	r.mentions(r.failure("_SUCCESS"), "held back", r.local("f"), "no receipt")
}

func TestOpenFileHoldsItsMarker(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("writers are detected only on Linux")
	}
	r := newMarking(t, "_SUCCESS", "f")
	r.cfg.MaxWait = 2 * quiet
	file, err := os.OpenFile(r.local("f"), os.O_WRONLY, 0)
	r.must(err)
	sender := r.send(r.dir)
	r.answer(event.TypePublished, 0, "f")
	r.mentions(sender.wait(), "1 of 2 files not published")
	r.mentions(r.failure("_SUCCESS"), r.local("f")+" is still open for writing")

	r.results = nil
	r.watchWith(source.WatchConfig{})
	r.answer(event.TypePublished, 0, "f")
	r.await("the warning", func() bool { return r.logged("the file is still open for writing") })
	r.must(file.Close())
	r.answer(event.TypePublished, 1, "_SUCCESS")
}

func TestUnchangedMarkerGoesAgainAfterAChangedFile(t *testing.T) {
	r := newMarking(t, "_SUCCESS", ".done", "f", "same/_SUCCESS")
	r.sendChanged(".done", "_SUCCESS", "f", "same/_SUCCESS")
	r.sendChanged()
	r.write("f", 20)
	r.results, r.cfg.DryRun = nil, true
	r.must(r.send(r.dir).wait())
	if listed, _ := r.reported(); len(listed) != 3 || r.results[0].Path != "f" {
		t.Errorf("a dry run lists %+v, want f and then its markers", r.results)
	}
	r.cfg.DryRun = false
	r.sendChanged(".done", "_SUCCESS", "f")
}

func TestMarkerIsLaterThanAFileFromAClockThatWasAhead(t *testing.T) {
	r := newMarking(t, "f")
	r.cfg.Include = []string{"f"}
	r.write("_SUCCESS", 3<<20) // whose full last chunk must fit beside its offsets
	r.must(r.sendJournal().Update(t.Context(), []string{"f"}, func(int, model.Entry) model.Entry {
		return model.Entry{Path: "f", State: model.Sent, Created: time.Now().Add(time.Hour)}
	}))
	r.sendChanged("_SUCCESS", "f")
	r.follows("_SUCCESS", "f")
}

func TestWatchHoldsMarkersAcrossRestartsAndDeletions(t *testing.T) {
	r := newMarking(t, ".done", ".hidden", "a", "sub/_SUCCESS", "sub/b")
	cfg := source.WatchConfig{After: source.Delete}
	watcher := r.watchWith(cfg)
	r.sent(2)
	r.tell(0, event.TypePublished, "a", r.received()["a"][0].Generation)
	r.tell(0, event.TypeFailed, "a", r.received()["sub/b"][0].Generation)
	r.awaitGone("a")
	r.await("the warning", func() bool { return r.logged(filepath.Join("sub", "b") + ` reason="the file was not published"`) })
	r.must(watcher.stop())

	watcher = r.watchWith(cfg)
	r.answer(event.TypePublished, 2, "sub/b")
	r.sent(4)
	r.must(watcher.stop())

	r.watchWith(cfg)
	r.answer(event.TypePublished, 4, "sub/_SUCCESS")
	r.answer(event.TypePublished, 5, ".done")
	r.awaitGone(".done")
	if g := r.received()["sub/_SUCCESS"]; len(g) != 1 || len(g[0].records) != 2 {
		t.Errorf("got %+v, want one generation that asked for its receipt", g)
	}
	r.follows("sub/_SUCCESS", "sub/b")
	r.follows(".done", "a", "sub/b", "sub/_SUCCESS")
}

func TestWatchSendsAMarkerAgainThatKafkaLost(t *testing.T) {
	r := newMarking(t, "_SUCCESS", "f")
	r.watchWith(source.WatchConfig{})
	r.answer(event.TypePublished, 0, "f")
	first := r.sent(2)
	r.elect(0)
	if again := r.sent(3); again.ID != first.ID {
		t.Errorf("got %+v, want %+v again", again, first)
	}
	r.follows("_SUCCESS", "f")
}

func TestBadSettingsForLast(t *testing.T) {
	r := newMarking(t)
	_, err := source.SendStream(t.Context(), r.cfg, source.Stream{Name: "s", Body: strings.NewReader("x")})
	r.mentions(err, "last: is not for a stream")
	r.cfg.Prefix = "cam/{yyyy}"
	r.mentions(r.send(r.dir).wait(), "last: cannot be used with a date")
	r.cfg.Prefix = ""
	for glob, want := range map[string]string{"[": "not a valid glob", "done/": "only directories"} {
		r.cfg.Last = []string{glob}
		r.mentions(r.watchWith(source.WatchConfig{}).wait(), "last: ", want)
	}
}
