package journal

import (
	"path/filepath"
	"reflect"
	"testing"
	"time"

	"chunkline/source/internal/model"
	"chunkline/source/roster"
)

// withSites is what testdata/version4-sites.db holds for the topic "files", beside knownSites.
var withSites = model.Entry{
	Version: 4, Path: "run/_DONE", ID: "H8V5RZ9C", State: model.Sent, Marker: true, Unsettled: true, Truncated: true,
	Span:    model.Span{{Partition: 1, First: 5, Last: 9}},
	Folder:  &model.Folder{Since: time.Date(2026, 1, 2, 0, 0, 0, 0, time.UTC), Files: 2, Span: model.Span{{Last: 4}}, Complete: []string{"A"}},
	Removed: time.Date(2026, 1, 3, 0, 0, 0, 0, time.UTC), RemovedSize: 7,
	Receipts: []model.Receipt{
		{Site: "A", Group: "a", Signed: true, Answer: model.Published},
		{Site: "B", Group: "b", Answer: model.Refused, Round: "holder/1/"},
		{Site: "C", Group: "c", Answer: model.Skipped},
		{
			Site: "D", Group: "d", Asked: time.Date(2026, 1, 4, 0, 0, 0, 0, time.UTC),
			Resent: &model.Resend{Number: 3, TopicID: "0f", Span: model.Span{{First: 10, Last: 11}}},
		},
	},
}

var knownSites = model.Sites{
	Roster: []roster.Entry{{Site: "A", Group: "a", Exclude: []string{"*.tmp"}}}, Founders: []string{"A"}, Heirs: map[string]string{"a": "A"},
}

func TestVersion4HoldsSitesAndTheirReceipts(t *testing.T) {
	written := filepath.Join(t.TempDir(), "journal.db")
	j, err := OpenShared(t.Context(), written, "files", quiet)
	must(t, err)
	must(t, j.Update(t.Context(), []string{withSites.Path}, func(int, model.Entry) model.Entry { return withSites }))
	must(t, j.SaveSites(t.Context(), &knownSites))

	for _, file := range []string{written, copyOf(t, "testdata/version4-sites.db")} {
		j, err := OpenShared(t.Context(), file, "files", quiet)
		must(t, err)
		if got, err := j.Get(t.Context(), withSites.Path); err != nil || !reflect.DeepEqual(got, withSites) {
			t.Errorf("got %+v (%v), want %+v", got, err, withSites)
		}
		if got, err := j.Sites(t.Context()); err != nil || !reflect.DeepEqual(got, knownSites) {
			t.Errorf("got %+v (%v), want %+v", got, err, knownSites)
		}
	}
}

func TestSharersAgreeOnWhoGaveAReceipt(t *testing.T) {
	file := filepath.Join(t.TempDir(), "journal.db")
	var sharers [2]*Journal
	for i := range sharers {
		var err error
		sharers[i], err = OpenShared(t.Context(), file, "files", quiet)
		must(t, err)
	}
	sites := []string{"A", "B", "C", "D"}
	for i, site := range sites {
		must(t, sharers[i%2].Update(t.Context(), []string{site}, func(int, model.Entry) model.Entry {
			return model.Entry{Path: site, Receipts: []model.Receipt{{Site: site, Answer: model.Published}}}
		}))
	}
	for _, j := range sharers {
		for _, site := range sites {
			if e, err := j.Get(t.Context(), site); err != nil || len(e.Receipts) != 1 || e.Receipts[0].Site != site {
				t.Errorf("%s has the receipts %+v (%v)", site, e.Receipts, err)
			}
		}
	}
}
