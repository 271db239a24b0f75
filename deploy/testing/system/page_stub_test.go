//go:build browser

package system

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"chunkline/coordinator/api"
	"chunkline/deploy/testing/rig"
	"chunkline/source/roster"
)

// stubAPI answers with the status, the list and the file that a test gives it. A real coordinator serves the rest, and the page.
type stubAPI struct {
	mu     sync.Mutex
	status api.Status
	list   api.Page
	file   api.File
	frozen chan struct{} // while it is set, the status is not answered until it is closed
}

func (s *stubAPI) change(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f()
}

func (s *stubAPI) serve(t *testing.T, coordinator string) string {
	target, err := url.Parse(coordinator)
	must(t, err)
	mux := http.NewServeMux()
	mux.Handle("/", httputil.NewSingleHostReverseProxy(target))
	mux.HandleFunc("/v1/files/{name}", func(w http.ResponseWriter, _ *http.Request) {
		s.change(func() { _ = json.NewEncoder(w).Encode(s.file) }) // fails only if the tab has closed
	})
	mux.HandleFunc("/v1/files", func(w http.ResponseWriter, _ *http.Request) {
		s.change(func() { _ = json.NewEncoder(w).Encode(s.list) }) // fails only if the tab has closed
	})
	mux.HandleFunc("/v1/status", func(w http.ResponseWriter, r *http.Request) {
		var frozen chan struct{}
		if s.change(func() { frozen = s.frozen }); frozen != nil {
			select {
			case <-frozen:
			case <-r.Context().Done():
			}
		}
		s.change(func() {
			now := time.Now()
			s.status.AsOf, s.status.Workers[0].LastSeen, s.status.Workers[0].Bytes = now, now, now.UnixMilli()*2100 // 2.0 MiB/s
			_ = json.NewEncoder(w).Encode(s.status)                                                                 // fails only if the tab has closed
		})
	})
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	return server.URL
}

func TestStatusPageWithAStubbedAPI(t *testing.T) {
	p := start(t, rig.Config{})
	behind := api.Progress{State: api.Behind, Records: 1200}
	stub := &stubAPI{list: api.Page{Files: []api.Generation{}}, status: api.Status{
		Leader: "c1", AnsweredBy: "c1", Problems: []string{}, Progress: behind, Files: api.Counts{Published: 1},
		Workers: []api.Worker{{ID: "w-1", Partitions: []api.Partition{{Topic: "t"}}, Progress: behind}},
	}}
	b := p.browse(stub.serve(t, p.leader().URL))
	b.neverShowsAnOldFigure(stub)
	b.keepsASelectionInAProblem(stub)
	b.saysHowManyFilesMatch(stub)
	b.saysHowLongACutListIs(stub)
	b.explainsMirrors(stub)
}

func (b browser) neverShowsAnOldFigure(stub *stubAPI) {
	current := func() {
		b.says("rate", "2.0 MiB/s")
		b.says("lag", "behind by 1,200 records")
		b.says("health", "healthy")
	}
	hide := func(hidden bool) string {
		return fmt.Sprintf(`Object.defineProperty(document, "hidden", {value: %t, configurable: true}), document.dispatchEvent(new Event("visibilitychange"))`, hidden)
	}
	current()

	// The tab is hidden, and then the coordinator hangs. What the user sees on coming back is not the last figures.
	b.evaluate("(" + hide(true) + ")")
	b.says("rate", "not known")
	thaw := make(chan struct{})
	stub.change(func() { stub.frozen = thaw })
	b.says("lag", "lag not known")
	b.evaluate("(" + hide(false) + ")")
	b.lacks("workers", "B/s", "behind by")
	b.lacks("health", "healthy")
	b.shows("workers-age", "not current: as of")
	b.is(`[...document.querySelectorAll("#chart .curve")].every((c) => c.getBBox().x + c.getBBox().width < 99)`, "true")

	stub.change(func() { stub.frozen = nil })
	close(thaw)
	current()
	b.is(`document.querySelectorAll("#chart .curve").length > 1`, "true")

	// A worker whose heartbeats are overdue has no rate, although it is not gone yet.
	stub.change(func() { stub.status.Workers[0].Silent, stub.status.Progress = true, api.Progress{State: api.NotKnown} })
	b.shows("workers", "w-1 silent")
	b.lacks("workers", "B/s")
	b.says("health", "waiting")
	stub.change(func() {
		stub.status.Workers[0].Silent, stub.status.Progress = false, api.Progress{State: api.CaughtUp}
		stub.status.GoneWorkers = []api.GoneWorker{{ID: "w-2"}}
	})
	b.says("health", "needs attention")
}

func (b browser) keepsASelectionInAProblem(stub *stubAPI) {
	const path = `cam 1/"a".mp4`
	stuck := func(idle string, others ...string) {
		stub.change(func() {
			stub.status.Problems = slices.Concat(others, []string{fmt.Sprintf("the file %q is stuck: nothing has come for %s: it timed out", path, idle)})
			stub.status.Mentions = []api.Mention{{Quoted: strconv.Quote(path), Path: path}}
		})
		b.shows("problems", "for "+idle)
	}
	stuck("59s")
	b.is(`document.querySelector("#problems a").getAttribute("href")`, "#file=cam%201%2F%22a%22.mp4")
	b.is(`window.find("is stuck: nothing")`, "true")
	stuck("1m0s", "another problem comes first")
	b.is("getSelection()", "is stuck: nothing")
	b.is(`window.find("timed out")`, "true")
	stuck("1m1s")
	b.is("getSelection()", "timed out")
}

func (b browser) saysHowManyFilesMatch(stub *stubAPI) {
	files := []api.Generation{{Path: "a", State: api.Published}, {Path: "b", State: api.Published}}
	for _, c := range []struct {
		total   int64
		partial bool
		want    string
	}{
		{1234, false, "1–2 of 1,234, newest first"},
		{1234, true, "1–2 of at least 1,234, newest first"},
		{0, true, "1–2 of at least 2, newest first"}, // the count stopped before the first match
	} {
		stub.change(func() { stub.list = api.Page{Files: files, Total: &c.total, TotalIsPartial: c.partial} })
		b.says("place", c.want)
	}
	stub.change(func() { stub.list = api.Page{Files: []api.Generation{}} })
	b.says("place", "")
}

func (b browser) saysHowLongACutListIs(stub *stubAPI) {
	stub.change(func() {
		s := &stub.status
		s.HeldMarkers, s.MoreHeldMarkers = []api.HeldMarker{{Path: "m"}}, 10
		s.Senders, s.MoreSenders = []api.Sender{{Name: "s"}}, 11
		s.Runs = api.Runs{Pending: 13, Failing: 13, Failures: []api.Run{{EventID: "e1", Executor: "exec", Path: "ran"}}}
		s.RecentGaps, s.Gaps = []api.Gap{{Topic: "t"}}, 14
		s.RecentReplacements, s.Replacements = []api.Replacement{{Path: "r"}}, 15
		s.Filter = &api.Filter{Exclude: []string{"*"}, Skipped: 16, RecentSkipped: []api.Skipped{{Path: "k"}}}
		s.RecentDeadLetters, s.DeadLetters = []api.DeadLetter{{Topic: "t"}}, 17
		stub.file = api.File{Generation: api.Generation{Path: "ran", State: api.Published, Chunks: api.Chunks{Missing: []api.Range{}}}, History: []api.Generation{}}
	})
	for i, id := range []string{"markers", "heartbeats", "runs", "gaps", "replacements", "filter", "letters-advice"} {
		b.shows(id, fmt.Sprint("1 of ", 11+i))
	}
	b.do(chromedp.Click(chromedp.CSS(`#counts a[href="#dead-letters"]`)))
	b.is("document.activeElement.id", "dead-letters")
	b.open("ran")
	b.shows("next-step", "its exec executor has failed", "executors retry", " e1")
}

func (b browser) explainsMirrors(stub *stubAPI) {
	applied := roster.Manifest{ID: "MANIFEST1", Created: time.Now()}
	stub.change(func() {
		for _, m := range []roster.Mirror{
			{Prefix: "app", State: roster.Pending, Applied: applied, Lacks: 3, Wanted: []roster.Entries{{First: 1, End: 4}}},
			{Prefix: "", State: roster.Refused, Reason: "it would delete 900 files"},
		} {
			shown := api.Mirror{Mirror: m}
			shown.Why = shown.Explain()
			stub.status.Mirrors = append(stub.status.Mirrors, shown)
		}
		stub.file.Path, stub.file.State, stub.file.Reason, stub.file.Mirrored = "app/lib", api.Failed, "wrong checksum", true
	})
	b.shows("mirrors", "app\tpending", "MANIFEST1", "3 files", "missing or altered", "/\trefused\tnone", "it would delete 900 files")
	b.open("app/lib")
	b.shows("next-step", "the next send --mirror sends it again")
	b.lacks("next-step", "chunkline send --wait", "replay")
	b.dress("crowded-phone", "dark", 390)
	b.dress("crowded", "light", 1280)
}
