package source_test

import (
	"bytes"
	"os"
	"slices"
	"testing"

	"chunkline/source"
	"chunkline/source/chunk"
	"chunkline/source/event"
)

// related is large enough for a file to have a base at another path.
const related = 300_000

func newRelated(t *testing.T) *answering {
	r := newDelta(t)
	r.cfg.ChunkSize = 64 << 10
	return r
}

// publishNamed sends some files, and has group "a" publish them.
func (r *answering) publishNamed(names ...string) map[string]chunk.Generation {
	r.Helper()
	r.results = nil
	locals, sent := make([]string, len(names)), map[string]chunk.Generation{}
	for i, name := range names {
		locals[i] = r.local(name)
	}
	sender := r.send(locals...)
	for i := range names {
		g := r.sent(i + 1)
		sent[g.Path] = g
		r.tell(0, event.TypePublished, "a", g)
	}
	r.must(sender.wait())
	return sent
}

// edited returns data with a new start, so that no block is where it was.
func edited(data []byte) []byte { return slices.Concat([]byte("a new line\n"), data) }

// borrows checks that a path's newest generation is one recipe on the given base.
func (r *rig) borrows(path string, base chunk.Generation, old, want []byte) {
	r.Helper()
	r.equal(path, []string{r.resolves(r.newestOf(path), base, old, want)}, "0-4")
}

func (r *rig) spares(path string, want bool) {
	r.Helper()
	if got := r.newestOf(path).Spares; got != want {
		r.Errorf("%s spares what it replaces: got %t, want %t", path, got, want)
	}
}

func TestDeltaFindsItsBaseUnderAnotherName(t *testing.T) {
	r := newRelated(t)
	old, other := r.write("report", related), r.write("other", related)
	sent := r.publishNamed("report", "other")
	r.must(os.Remove(r.local("report")))
	r.drop("summary", edited(old))
	r.drop("other.copy", other)
	unrelated := r.write("unrelated", related)
	r.publishNamed("summary", "other.copy", "unrelated")
	r.borrows("summary", sent["report"], old, edited(old))
	r.borrows("other.copy", sent["other"], other, other)
	r.expect(r.received()["unrelated"], unrelated)

	// A site with a backlog may read the original's next version before the copy.
	r.drop("other", edited(other))
	r.publishNamed("other")
	r.borrows("other", sent["other"], other, edited(other))
	r.spares("other", true)
	r.drop("other", other)
	r.publishNamed("other")
	r.spares("other", false)
}

func TestRotationSparesItsBasesInAnyOrder(t *testing.T) {
	for name, runs := range map[string][][]string{
		"at once":          {{"log", "log.1", "log.2"}},
		"the newest first": {{"log"}, {"log.1"}, {"log.2"}},
		"the oldest first": {{"log.2"}, {"log.1"}, {"log"}},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRelated(t)
			log, older := r.write("log", related), r.write("log.1", related)
			sent := r.publishNamed("log", "log.1")
			r.must(os.Rename(r.local("log.1"), r.local("log.2")))
			r.drop("log.1", edited(log))
			r.write("log", 10)
			for _, names := range runs {
				r.publishNamed(names...)
			}
			r.borrows("log.1", sent["log"], log, edited(log))
			r.borrows("log.2", sent["log.1"], older, older)
			r.spares("log", true)
			r.spares("log.1", true)
			r.spares("log.2", false)
		})
	}
}

func TestSimilarFilesKeepTheirOwnBases(t *testing.T) {
	r := newRelated(t)
	data := r.write("a", related)
	r.drop("b", data)
	sent := r.publishNamed("a", "b")
	r.drop("a", edited(data))
	r.drop("b", edited(data))
	r.publishNamed("a", "b")
	for name, base := range sent {
		r.borrows(name, base, data, edited(data))
		r.spares(name, false)
	}
}

// streamAs sends a stream, and has group "a" answer for it.
func (r *answering) streamAs(name string, data []byte, checked bool, answer event.Type) (chunk.Generation, error) {
	r.Helper()
	r.results = nil
	sender := r.stream(source.Stream{Name: name, Body: bytes.NewReader(data), Checked: checked})
	r.tell(0, answer, "a", r.sent(1))
	return r.sent(1), sender.wait()
}

func TestStreamIsADeltaUntilItsBaseIsGone(t *testing.T) {
	for name, paths := range map[string][]string{"one name": {"s", "s", "s", "s", "s"}, "dated names": {"s-1", "s-2", "s-3", "s-4", "s-5"}} {
		t.Run(name, func(t *testing.T) {
			r := newRelated(t)
			data := r.write("f", 5*64<<10-len(edited(nil))) // so that the second ends with an empty chunk
			base, err := r.streamAs(paths[0], data, true, event.TypePublished)
			r.must(err)
			_, err = r.streamAs(paths[1], edited(data), true, event.TypePublished)
			r.must(err)
			r.equal("records", []string{r.resolves(r.newestOf(paths[1]), base, data, edited(data))}, "0-4 5")

			_, err = r.streamAs(paths[2], data, true, event.TypeFailed)
			r.mentions(err, "failed in group a", "run the command again, which sends it in full")
			base, err = r.streamAs(paths[3], data, true, event.TypePublished)
			r.must(err)
			r.expect([]*generation{r.newestOf(paths[3])}, data)
			_, err = r.streamAs(paths[4], data, true, event.TypePublished)
			r.must(err)
			r.borrows(paths[4], base, data, data)
		})
	}
}

func TestPipeAlwaysGoesInFull(t *testing.T) {
	r := newRelated(t)
	data := r.write("f", related)
	r.publish()
	_, err := r.streamAs("f", data, false, event.TypePublished)
	r.must(err)
	r.expect(r.received()["f"], data, data)
}

func TestStreamIsADeltaOnlyIfEverySiteHasItsBase(t *testing.T) {
	r := newRelated(t)
	data := r.write("f", related)
	send := func(groups ...string) chunk.Generation {
		r.results = nil
		sender := r.stream(source.Stream{Name: "s", Body: bytes.NewReader(data), Checked: true})
		for _, group := range groups {
			r.sitePublishes(group, r.sent(1))
		}
		r.must(sender.wait())
		return r.sent(1)
	}
	r.join("a")
	r.join("b", stopped)
	send("a")
	r.join("b")
	base := send("a", "b")
	r.expect(r.received()["s"], data, data)
	r.loggedTimes("a site has not answered for its base", 1)
	send("a", "b")
	r.borrows("s", base, data, data)
}
