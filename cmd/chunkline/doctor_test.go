package main

import (
	"log/slog"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"

	"chunkline/storage/dir"
)

func TestDoctorTakesTheWorkersSectionOfAFile(t *testing.T) {
	root, err := parseWithConfig(t, "group: top\nworker:\n  group: w\n  dest: s3://w\ndoctor:\n  dest: s3://d\n", "doctor")
	noError(t, err)
	if c := root.Doctor; c.Group != "w" || c.Dest != "s3://d" {
		t.Errorf("got group %q and destination %q", c.Group, c.Dest)
	}
}

func TestDoctorChecksWhatItIsGiven(t *testing.T) {
	sandbox(t)
	useBroker(t, kfake.SeedTopics(1, "chunkline"))
	for _, c := range []struct {
		flags        string
		status       int
		want, absent string
	}{
		{"", exitDone, `Read on group "chunkline"`, "fail"},
		{"", exitDone, "--coordinators was not given", "versioning"},
		{"--role=sender", exitDone, `Write on topic "chunkline"`, "group"},
		{"--dest=s3://files", exitFailed, "no AWS credentials", "versioning"},
		{"--dest=files", exitUsage, "az://CONTAINER[/PREFIX] or file:///DIR", "STATUS"},
	} {
		status, stdout, stderr := invoke(t, strings.Fields("doctor "+c.flags)...)
		if status != c.status || !strings.Contains(stdout+stderr, c.want) || strings.Contains(stdout, c.absent) {
			t.Errorf("%q: got %d:\n%s%s", c.flags, status, stdout, stderr)
		}
	}
}

func TestDoctorComparesTheExecutorsThatAWorkerWouldHave(t *testing.T) {
	file := "on-published-webhook: https://hooks.invalid/\nwebhook-secret: " + strings.Repeat("abcd", 11) + "\n"
	root, err := parseWithConfig(t, file, "doctor", "--dest", dir.URL(t.TempDir()))
	noError(t, err)
	_, pipeline, err := root.Doctor.storeSuite(nil, slog.New(slog.DiscardHandler))
	noError(t, err)
	if !slices.Equal(pipeline.Executors, []string{"webhook"}) {
		t.Errorf("the executors are %q", pipeline.Executors)
	}
}
