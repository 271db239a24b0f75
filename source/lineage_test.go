package source_test

import (
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	"chunkline/source"
	"chunkline/source/event"
)

// lineages has a letter for each generation, which is the same for the same lineage, and "-" for none.
func lineages(generations []*generation) (letters string) {
	seen := map[string]string{"": "-"}
	for _, g := range generations {
		if seen[g.Lineage] == "" {
			seen[g.Lineage] = string(rune('a' + len(seen) - 1))
		}
		letters += seen[g.Lineage]
	}
	return letters
}

func TestEachDifferentFileOfADateHasALineage(t *testing.T) {
	for name, c := range map[string]struct {
		cfg  source.Config
		want string
	}{
		"dated":     {source.Config{Prefix: "{yyyy}"}, "aaabcde"},
		"replacing": {source.Config{Prefix: "{yyyy}", Replace: true}, "-------"},
		"plain":     {source.Config{Prefix: "2024"}, "-------"},
		"max-wait":  {source.Config{Prefix: "2024", MaxWait: time.Second}, "---aaa-"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.cfg.Prefix, r.cfg.Replace, r.cfg.MaxWait = c.cfg.Prefix, c.cfg.Replace, c.cfg.MaxWait
			send := func(name, content string) {
				r.overwriteOn(1, name, []byte(content))
				r.must(r.send(r.local(name)).wait())
			}
			send("f", "one")
			r.must(r.send(r.local("f")).wait())
			send("f", "one, and more")
			send("f", "rewritten, and longer")
			r.drop("f", nil)
			send("f", "rewritten, and longer, with another inode")
			r.write("other/f", 0)
			send("other/f", "rewritten, and longer, with another inode and name")
			r.cfg.StateDir = t.TempDir()
			send("other/f", "rewritten, and longer, with another inode and name, and journal")
			r.equal("lineages", []string{lineages(r.received()["2024/f"])}, c.want)
		})
	}
}

func TestFileThatIsRewrittenAfterItsCheckDoesNotGoUnderTheOldLineage(t *testing.T) {
	r := newRig(t)
	r.cfg.Prefix = "{yyyy}"
	r.drop("log", []byte("first"))
	r.drop("a", nil)
	first := r.watchRestless()
	r.awaitSent(2)
	r.must(first.stop())

	// Both files are checked in one batch, and the log is read only once Kafka has taken the other.
	const size = 2 << 20
	r.writeAt("log", size, []byte("."))
	_, _, release := r.stall("a", r.watchRestless)
	r.writeAt("log", size+1, []byte("."))
	r.writeAt("log", 0, []byte("other"))
	release()
	r.awaitSent(4)
	got := r.remaining("log")
	if len(got) != 2 || string(got[0]) != "first" || string(got[1][:5]) != "other" {
		t.Errorf("what remains begins with %.5q, want the first file and the other", got)
	}
}

func TestKeptGenerationCountsAsDelivered(t *testing.T) {
	r := newAnswering(t)
	r.watchWith(source.WatchConfig{After: source.Delete})
	for i, content := range []string{"1", "12"} {
		r.drop("f", []byte(content))
		g := r.sent(i + 1)
		r.tell(0, event.TypeKept, "a", g)
		r.tellKept(g, "f~"+content)
		if got := r.receipt(i + 1); got.Err != nil || got.Kept != "f~"+content {
			t.Errorf("the receipt is %+v", got)
		}
		r.awaitGone("f")
	}
	r.equal("lineages", []string{lineages(r.received()["f"])}, "ab")
}

func TestStreamIsPipedUnlessItIsChecked(t *testing.T) {
	r := newRig(t)
	r.cfg.Prefix = "{yyyy}"
	var sent source.Result
	for _, checked := range []bool{false, true} {
		var err error
		sent, err = source.SendStream(t.Context(), r.cfg, source.Stream{Name: "s", Body: strings.NewReader("x"), Checked: checked})
		r.must(err)
	}
	if got := r.received()[sent.Path]; lineages(got) != "ab" || !got[0].Piped || got[1].Piped {
		t.Errorf("got %+v and %+v, want two lineages of which the first is piped", got[0].File, got[1].File)
	}
}

// remaining returns what a destination is left with of a name, the oldest first: the last whole generation of each
// path and lineage.
func (r *rig) remaining(name string) (contents [][]byte) {
	var all []*generation
	for sent, generations := range r.received() {
		if path.Base(sent) == name {
			all = append(all, generations...)
		}
	}
	slices.SortFunc(all, func(a, b *generation) int { return a.Created.Compare(b.Created) })
	var last *generation
	for _, g := range all {
		if g.cancelled != "" || !slices.ContainsFunc(g.records, func(rec record) bool { return rec.Last }) {
			continue
		}
		content := make([]byte, g.Size)
		for _, rec := range g.records {
			copy(content[rec.Index*rec.ChunkSize:], rec.Value)
		}
		if last != nil && last.Path == g.Path && last.Lineage == g.Lineage {
			contents = contents[:len(contents)-1]
		}
		contents, last = append(contents, content), g
	}
	return contents
}
