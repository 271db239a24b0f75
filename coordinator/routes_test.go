package coordinator_test

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"chunkline/coordinator/api"
	"chunkline/coordinator/api/wire"
)

func announce(path string) *wire.Op {
	return &wire.Op{Kind: &wire.Op_Report{Report: &wire.Report{File: report(path, 1).File}}}
}

func TestRoutes(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 1)
	join(t, c.api, "w").publish(report("dir/a", 1))
	for _, r := range []struct {
		method, route, body string
		status              int
		want                string
	}{
		{"GET", "/healthz", "", 200, "ok"},
		{"GET", "/readyz", "", 200, "ok"},
		{"GET", "/v1/status", "", 200, `"leader":"c1"`},
		{"GET", "/v1/files/dir/a", "", 200, `"state":"published"`},
		{"GET", "/v1/files/dir/b", "", 404, `{"error":"the ledger does not know the path \"dir/b\""}`},
		{"GET", "/v1/files?prefix=none", "", 200, `{"files":[],"next":""}`},
		{"GET", "/v1/files?state=done", "", 400, `state \"done\" is not`},
		{"GET", "/v1/files?limit=0", "", 400, "not a positive number"},
		{"GET", "/v1/files?limit=many", "", 400, "not a positive number"},
		{"GET", "/v1/files?prefix=%zz", "", 400, "invalid URL escape"},
		{"GET", "/v1/files?status=failed", "", 400, `\"status\" is not`},
		{"DELETE", "/v1/files/dir/a", "", 405, ""},
		{"GET", "/v1/replay", "", 405, ""},
		{"POST", "/v1/replay", `{"path":"dir/a"}`, 200, `{"paths":[{"path":"dir/a"}],"next":""}`},
		{"POST", "/v1/replay", `{"path":"a","failed":true}`, 400, "does not go with"},
		{"POST", "/v1/replay", `{"paht":"a"}`, 400, "unknown field"},
		{"POST", "/v1/replay", "", 400, "read the request"},
		{"POST", "/v1/replay", `{"path":"` + strings.Repeat("a", 100<<10) + `"}`, 400, "too large"},
		{"POST", "/v1/cancel", `{"path":"dir/a"}`, 409, "nothing to cancel: the file has ended as published"},
		{"POST", "/v1/cancel", `{"path":"dir/b"}`, 404, "nothing to cancel"},
		{"POST", "/v1/cancel", `{}`, 400, "give a path"},
		{"GET", "/v1/sources?stale=maybe", "", 400, "neither true nor false"},
		{"GET", "/raft", "", 426, "for other coordinators"},
		{"GET", "/v2/status", "", 404, ""},
	} {
		if status, body := c.nodes[0].ask(t, r.method, r.route, r.body, nil); status != r.status || !strings.Contains(body, r.want) {
			t.Errorf("%s %s gives %d %s, want %d with %s", r.method, r.route, status, body, r.status, r.want)
		}
	}
	if status, _ := c.nodes[0].ask(t, "POST", "/v1/replay", "{}", http.Header{"Sec-Fetch-Site": {"cross-site"}}); status != http.StatusForbidden {
		t.Errorf("a replay ordered by another site's page gives %d", status)
	}
}

func TestOddPathsSurviveTheURL(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 1)
	w := join(t, c.api, "w")
	for _, path := range []string{"a b/c+d", "100%", "%2F", "what?x=1#y", "文件/🙂", "..."} {
		w.submit(announce(path))
		if got := must(c.api.File(t.Context(), path))(t); got.Path != path {
			t.Errorf("asked for %q and got %q", path, got.Path)
		}
		if page := must(c.api.Files(t.Context(), api.Query{Prefix: path}))(t); len(page.Files) != 1 {
			t.Errorf("the prefix %q finds %v", path, page.Files)
		}
	}
	for _, path := range []string{"absent", ".", "..", "a//b"} {
		_, err := c.api.File(t.Context(), path)
		if refusal, ok := errors.AsType[*api.Error](err); !ok || refusal.Status != http.StatusNotFound {
			t.Errorf("%q gives %v, want 404", path, err)
		}
	}
}

func TestFilesArePaged(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 1)
	w := join(t, c.api, "w")
	var all []string
	var announcing sync.WaitGroup
	for i := range 1010 {
		path := fmt.Sprintf("p/%04d", i)
		all = append(all, path)
		announcing.Go(func() {
			if _, err := w.link.Submit(t.Context(), announce(path)); err != nil {
				t.Error(err)
			}
		})
	}
	announcing.Wait()
	w.publish(report("q", 1))

	for _, want := range []struct {
		query api.Query
		pages int
		paths []string
	}{
		{api.Query{}, 11, append(slices.Clone(all), "q")},
		{api.Query{Prefix: "p/", Limit: 5000}, 2, all},
		{api.Query{Prefix: "p/000", Limit: 5}, 2, all[:10]},
		{api.Query{State: api.Receiving, After: "p/1007"}, 1, all[1008:]},
		{api.Query{State: api.Published, Source: "sender"}, 1, []string{"q"}},
		{api.Query{Source: "another"}, 1, nil},
		{api.Query{Contains: "Q"}, 1, []string{"q"}},
		{api.Query{Contains: "/000", Limit: 5}, 2, all[:10]},
	} {
		var paths []string
		pages := 0
		for q := want.query; pages == 0 || q.After != ""; pages++ {
			page := must(c.api.Files(t.Context(), q))(t)
			for _, f := range page.Files {
				paths = append(paths, f.Path)
			}
			q.After = page.Next
		}
		if pages != want.pages || !slices.Equal(paths, want.paths) {
			t.Errorf("%+v gives %d paths on %d pages, want %d on %d", want.query, len(paths), pages, len(want.paths), want.pages)
		}
	}
}

func TestWorkersAreRefusedWhatIsNotTheirs(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 1)
	w := join(t, c.api, "w")
	wantRefusal := func(err error, want string) {
		t.Helper()
		if refusal, ok := errors.AsType[*wire.Refusal](err); !ok || !strings.Contains(refusal.Reason, want) {
			t.Errorf("got %v, want a refusal with %q", err, want)
		}
	}
	for _, op := range []*wire.Op{
		{}, {Kind: &wire.Op_LeaseExpiry{LeaseExpiry: &wire.LeaseExpiry{Token: 1}}}, {Kind: &wire.Op_Configure{Configure: &wire.Configure{}}}, {Kind: &wire.Op_Replay{Replay: &wire.Replay{}}},
		{Kind: &wire.Op_Upgrade{Upgrade: &wire.Upgrade{Version: wire.Version}}},
	} {
		_, err := w.link.Submit(t.Context(), op)
		wantRefusal(err, "not a worker's")
	}
	_, _, err := c.api.Join(t.Context(), "", &wire.Pipeline{})
	wantRefusal(err, "must name itself")
	_, _, err = c.api.Join(t.Context(), "other", &wire.Pipeline{Topics: []string{"t"}, Group: "h", Staging: "s3://b/s", Dest: "s3://b/d"})
	wantRefusal(err, `--group is "h" here and "g" in the cluster`)

	status, body := c.nodes[0].ask(t, "POST", wire.WorkerServiceSubmitProcedure, fmt.Sprintf(`{"version":%d}`, wire.Version+1), http.Header{"Content-Type": {"application/json"}})
	if status != http.StatusBadRequest || !strings.Contains(body, "upgrade the coordinators first") {
		t.Errorf("a newer worker gets %d %s", status, body)
	}
}
