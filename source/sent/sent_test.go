package sent

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"chunkline/source/internal/journal"
	"chunkline/source/internal/model"
	"chunkline/source/roster"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// held returns a state directory whose journal stays locked, as by a watcher.
func held(t *testing.T) (string, *journal.Journal) {
	dir := t.TempDir()
	j, err := journal.OpenExclusive(t.Context(), filepath.Join(dir, journal.WatchFile), "files")
	must(t, err)
	t.Cleanup(func() { j.Close() })
	return dir, j
}

func store(t *testing.T, j *journal.Journal, e model.Entry) {
	must(t, j.Update(t.Context(), []string{e.Path}, func(int, model.Entry) model.Entry { return e }))
}

// answered returns an entry with answers, each given as SITE=ANSWER. A site's group is its id in upper case.
func answered(path string, answers ...string) model.Entry {
	e := model.Entry{Path: path, ID: "id", State: model.Sent, FileVersion: model.Version{Size: 5}, SHA256: []byte{0xab}}
	for _, given := range answers {
		site, answer, _ := strings.Cut(given, "=")
		e.SetReceipt(model.Receipt{Site: site, Group: strings.ToUpper(site), Answer: model.Answer(answer)})
	}
	return e
}

func summary(f File) string {
	var words []string
	for _, site := range f.Sites {
		words = append(words, site.Group+"="+string(site.State))
	}
	return fmt.Sprint(words, f.Missing)
}

func TestEachSiteOfEachFile(t *testing.T) {
	dir, j := held(t)
	sites, _ := model.Sites{}.With([]roster.Entry{{Site: "a", Group: "A"}, {Site: "b", Group: "B", Exclude: []string{"*.log"}}}, time.Now())
	must(t, j.SaveSites(t.Context(), &sites))
	earlier := answered("by an earlier release")
	earlier.Published = []string{"A", "gone"}
	want := map[string]string{}
	for outcome, e := range map[string]model.Entry{
		"[A=published B=kept] false":                    answered("both", "a=published", "b=kept"),
		"[A=published B=missing] true":                  answered("one", "a=published"),
		"[A=published B=skipped] false":                 answered("left-out.log", "a=published"),
		"[A=superseded B=refused] true":                 answered("refused", "a=superseded", "b=refused"),
		"[A=missing B=missing G=published] true":        answered("only at a guest", "a=lost", "g=published", "x=lost"),
		"[A=published B=presumed gone=published] false": earlier,
	} {
		store(t, j, e)
		want[e.Path] = outcome
	}
	must(t, Each(t.Context(), []string{dir}, "files", func(f File) error {
		if got := summary(f); got != want[f.Path] {
			t.Errorf("%s: got %s, want %s", f.Path, got, want[f.Path])
		}
		delete(want, f.Path)
		return nil
	}))
	if len(want) > 0 {
		t.Errorf("not listed: %q", want)
	}
}

func TestRemovedFileKeepsItsSizeAndChecksum(t *testing.T) {
	dir, j := held(t)
	e := answered("f", "a=published")
	e.Created, e.Removed, e.RemovedSize, e.FileVersion = time.Unix(1, 0), time.Unix(2, 0).UTC(), 7, model.Version{}
	store(t, j, e)
	var got []byte
	must(t, Each(t.Context(), []string{dir}, "files", func(f File) (err error) {
		got, err = json.Marshal(f)
		return err
	}))
	const want = `{"path":"f","id":"id","time":"1970-01-01T00:00:01Z","state":"sent","size":7,"sha256":"ab","removed":"1970-01-01T00:00:02Z",` +
		`"missing":false,"sites":[{"group":"A","id":"a","state":"published"}]}`
	if string(got) != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestSiteThatFirstAnswersDuringAListing(t *testing.T) {
	dir, j := held(t)
	const files = 100 // more than one page holds
	for i := range files {
		store(t, j, answered(fmt.Sprintf("%03d", i), "a=published"))
	}
	var last File
	must(t, Each(t.Context(), []string{dir}, "files", func(f File) error {
		if last = f; f.Path == "000" {
			store(t, j, answered("099", "new=published"))
		}
		return nil
	}))
	if got := summary(last); got != "[NEW=published] false" {
		t.Errorf("%s: %s", last.Path, got)
	}
}

func TestJournalsOfEarlierReleasesAreListed(t *testing.T) {
	samples, err := filepath.Glob("../internal/journal/testdata/*.db")
	if err != nil || len(samples) == 0 {
		t.Fatalf("no samples: %v", err)
	}
	for _, sample := range samples {
		dir := t.TempDir()
		data, err := os.ReadFile(sample)
		must(t, err)
		must(t, os.WriteFile(filepath.Join(dir, journal.SendFile), data, 0o600))
		view, err := journal.OpenView(t.Context(), sample, "")
		must(t, err)
		must(t, view.Close())
		j, err := journal.OpenReadOnly(t.Context(), filepath.Join(dir, journal.SendFile), view.Topics[0])
		must(t, err)
		entries, err := j.Select(t.Context(), func(model.Entry) bool { return true })
		must(t, err)
		must(t, j.Close())
		var listed, want []string
		for _, e := range entries {
			want = append(want, e.Path+" "+e.ID)
		}
		must(t, Each(t.Context(), []string{dir}, view.Topics[0], func(f File) error {
			listed = append(listed, f.Path+" "+f.ID)
			return nil
		}))
		if len(want) == 0 || fmt.Sprint(listed) != fmt.Sprint(want) {
			t.Errorf("%s: listed %q, want %q", sample, listed, want)
		}
	}
}
