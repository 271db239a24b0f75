package system

import (
	"debug/buildinfo"
	"encoding/json"
	"regexp"
	"slices"
	"strings"
	"testing"

	"chunkline/coordinator/api"
	"chunkline/deploy/testing/rig"
	"chunkline/deploy/testing/services"
	"chunkline/source/chunk"
)

// startWithFiles gives a pipeline that knows a published, an unfinished and a failed file.
func startWithFiles(t *testing.T) (p *pipeline, published *rig.File) {
	p = start(t, rig.Config{Workers: 1})
	published, failed := small("a/published"), small("b/failed")
	published.Source, published.Meta = "edge-1", chunk.Metadata{"owner": "ops"}
	p.stage(published.All(0), small("a/unfinished").Records(1, 0))
	must(t, p.Produce(p.ctx, rig.Record(2, chunk.Record{File: failed.File, Cancel: "gave up"})))
	p.arrives(published)
	p.fails(failed)
	return p, published
}

// hasRows checks that each pattern matches the start of a line, in which runs of spaces count as one.
func hasRows(t *testing.T, table string, patterns ...string) {
	t.Helper()
	squeezed := regexp.MustCompile(` +`).ReplaceAllString(table, " ")
	for _, pattern := range patterns {
		if !regexp.MustCompile("(?m)^" + pattern).MatchString(squeezed) {
			t.Errorf("no row matches %q in:\n%s", pattern, table)
		}
	}
}

func decode[T api.Status | api.Page | api.File | api.ReplayPage](t *testing.T, result rig.Result) (value T) {
	t.Helper()
	must(t, json.Unmarshal([]byte(result.Stdout), &value))
	return value
}

func TestStatusCommand(t *testing.T) {
	p, _ := startWithFiles(t)
	p.awaitStatus("the last commit to show", func(s api.Status) bool { return len(s.Workers) == 1 && s.Progress.State == api.CaughtUp })
	hasRows(t, p.run(0, "status").Stdout,
		"Leader c1$", "Pipeline "+p.Topic+" to s3://"+p.Bucket, "Files 1 receiving, 0 merging, 1 published, 1 failed$",
		"NODE ADDRESS STATE LAST SEEN$", `c1 127\.0\.0\.1:\d+ leader 0s ago$`, "WORKER PARTITIONS", `\S+ 3 (caught up|not known) `)
	s := decode[api.Status](t, p.run(0, "status", "--json"))
	if s.Leader != "c1" || len(s.Nodes) != 1 || len(s.Workers) != 1 || s.Files != (api.Counts{Receiving: 1, Published: 1, Failed: 1}) {
		t.Errorf("status --json gave %+v", s)
	}

	unused, err := services.FreeAddr()
	must(t, err)
	mentions(t, p.run(1, "status", "--coordinators", "http://"+unused).Stderr, unused)
	mentions(t, p.run(2, "status", "--coordinators", unused).Stderr, "--coordinators")
}

func TestFilesCommand(t *testing.T) {
	p, published := startWithFiles(t)
	hasRows(t, p.run(0, "files").Stdout, "STATE SIZE CHUNKS UPDATED PATH$",
		`published 2.4 KiB 3/3 \S+ a/published$`, `receiving 2.4 KiB 1/3 \S+ a/unfinished$`, "failed .* b/failed .*gave up$")
	hasRows(t, p.run(0, "files", "a/unfinished").Stdout, "State receiving$", "Missing 1-2$")

	for _, c := range []struct{ filter, want string }{
		{"--limit=0", "a/published a/unfinished b/failed"},
		{"--limit=1", "a/published"},
		{"--state=failed", "b/failed"},
		{"--under=a/", "a/published a/unfinished"},
		{"--from=edge-1", "a/published"},
		{"--under=none", ""},
	} {
		var paths []string
		for _, f := range decode[api.Page](t, p.run(0, "files", "--json", c.filter)).Files {
			paths = append(paths, f.Path)
		}
		if got := strings.Join(paths, " "); got != c.want {
			t.Errorf("files %s listed %q, want %q", c.filter, got, c.want)
		}
	}
	f := decode[api.File](t, p.run(0, "files", "--json", published.Path))
	if f.Published == nil || f.Published.ID != published.ID || f.CRC64 != chunk.FormatCRC(chunk.Checksum(published.Data)) ||
		f.Meta["owner"] != "ops" || f.URL != "s3://"+p.Bucket+"/"+published.Path {
		t.Errorf("files --json gave %+v", f)
	}
	if unknown := p.run(1, "files", "unknown"); unknown.Stdout != "" || unknown.Stderr == "" {
		t.Errorf("for an unknown path, want only an error, got %+v", unknown)
	}
	p.run(2, "files", "--state", "lost")
}

func TestReplayCommand(t *testing.T) {
	p, published := startWithFiles(t)
	hasRows(t, p.run(0, "replay", "--prefix", "a/").Stdout, "replaying a/published$", "replaying a/unfinished$")
	if got := decode[api.ReplayPage](t, p.run(0, "replay", "--json", published.Path)).Paths; !slices.Equal(got, []api.Replayed{{Path: published.Path}}) {
		t.Errorf("replay --json gave %+v", got)
	}
	all := decode[api.ReplayPage](t, p.run(1, "replay", "--json", "--all")).Paths
	if len(all) != 3 || all[0].Refusal != "" || !strings.Contains(all[2].Refusal, "gave up") {
		t.Errorf("replay --all gave %+v, want three paths with the cancelled one refused", all)
	}
	mentions(t, p.run(1, "replay", "unknown").Stderr, "does not know")
	p.run(2, "replay")
	p.run(2, "replay", "--failed", published.Path)
}

func TestChunklineLinksNoEmbeddedServer(t *testing.T) {
	info, err := buildinfo.ReadFile(program)
	must(t, err)
	modules := info.String()
	mentions(t, modules, "github.com/twmb/franz-go")
	for _, server := range []string{"kfake", "versitygw"} {
		if strings.Contains(modules, server) {
			t.Errorf("chunkline links %s", server)
		}
	}
}
