package main

import (
	"strings"
	"testing"
)

func TestServiceInstallRefusesWhatCouldNotRunOrWouldLeak(t *testing.T) {
	for line, want := range map[string]string{
		`a\b -- watch out --brokers b:9092`:                   "must be at most 80 letters",
		"s -- send out --brokers b:9092":                      "runs watch or receive",
		"s -- watch out --brokers b:9092 --min-ag 5s":         "--min-ag",
		"s -- watch out --brokers b:9092 --dry-run":           "make no service",
		"s -- watch --help":                                   "make no service",
		"s -- receive in --brokers b:9092 --token=hush":       "use --token-file",
		"s -- receive in --brokers b:9092 --config lost.yaml": "lost.yaml",
	} {
		var stdout, stderr strings.Builder
		status := run(t.Context(), strings.Fields("service install "+line), &stdout, &stderr)
		if status != exitUsage || !strings.Contains(stderr.String(), want) || strings.Contains(stderr.String(), "hush") {
			t.Errorf("%s: status %d and %q, want %d and %q", line, status, stderr.String(), exitUsage, want)
		}
	}
}

func TestServiceInstallRefusesToDropAVariable(t *testing.T) {
	t.Setenv("CHUNKLINE_TOPIC", "other")
	var stdout, stderr strings.Builder
	status := run(t.Context(), strings.Fields("service install s -- watch out --brokers b:9092"), &stdout, &stderr)
	if status != exitUsage || !strings.Contains(stderr.String(), "CHUNKLINE_TOPIC is set") {
		t.Errorf("status %d and %q", status, stderr.String())
	}
}
