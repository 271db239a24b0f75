package delivered

import (
	"encoding/hex"
	"log/slog"
	"os"
	"path/filepath"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
)

// Senders and pipelines of different releases must agree on these names.
func TestNamesOfMarks(t *testing.T) {
	for topic, want := range map[Topic]string{
		{"c", "files", "000102030405060708090a0b0c0d0e0f"}: ".chunkline/topic-000102030405060708090a0b0c0d0e0f",
		{"c", "files", "00000000000000000000000000000000"}: ".chunkline/topic-8cab2c91f3ab14da7f93a28ea8e87f7b",
	} {
		if got := filepath.ToSlash(topic.Mark()); got != want {
			t.Errorf("%v: got %s, want %s", topic, got, want)
		}
	}
}

func TestDirectoryIsMarkedForJustTheTopicsThatAreRead(t *testing.T) {
	kafka, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, "a", "b", "c"))
	if err != nil {
		t.Fatal(err)
	}
	defer kafka.Close()
	dir := t.TempDir()
	mark := func(topics ...string) {
		KeepMarked(t.Context(), dir, []kgo.Opt{kgo.SeedBrokers(kafka.ListenAddrs()...)}, topics, slog.New(slog.DiscardHandler))()
	}
	mark("a")
	if err := os.Mkdir(filepath.Join(dir, ".chunkline"), 0o755); err != nil {
		t.Fatalf("an empty mount point must stay empty: %v", err)
	}
	mark("a", "b")
	mark("b", "c")
	for name, want := range map[string]bool{"a": false, "b": true, "c": true} {
		if got := (Topic{Name: name, ID: hex.EncodeToString(kafka.TopicInfo(name).TopicID[:])}).To(dir); got != want {
			t.Errorf("topic %s: marked is %t, want %t", name, got, want)
		}
	}
}
