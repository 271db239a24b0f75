package receiver

import (
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"chunkline/storage"
	"chunkline/storage/dir"
	"chunkline/worker"
)

// newNotes returns the notes of a new destination, and the file that holds its start.
func newNotes(t *testing.T) (storage.Staging, string) {
	root := t.TempDir()
	directory, err := dir.Open("file://" + filepath.ToSlash(root))
	must(t, err)
	name := filepath.Join(root, ".chunkline", "receiver", startNote)
	must(t, os.MkdirAll(filepath.Dir(name), 0o700))
	return directory.Staging(".chunkline/receiver"), name
}

func holding(id string, start, end int64) map[string]topicBounds {
	return map[string]topicBounds{"files": {id, map[int32]int64{0: start}, map[int32]int64{0: end}}}
}

func startConfig(fromNow bool) *Config {
	return &Config{FromNow: fromNow, Worker: worker.Config{Log: slog.New(slog.DiscardHandler)}}
}

func TestFromNowAfterALostState(t *testing.T) {
	at12 := map[string]map[int32]int64{"files": {0: 12}}
	for name, c := range map[string]struct {
		before         state // of the receiver that ran when the topic ended at 12
		first, fromNow bool
		now            map[string]topicBounds
		want           map[int32]int64
	}{
		"it began from now":                 {state{}, true, true, holding("id", 0, 30), at12["files"]},
		"it began at the earliest":          {state{}, true, false, holding("id", 0, 30), nil},
		"it began under an earlier release": {state{FirstOffsets: at12}, false, true, holding("id", 0, 30), at12["files"]},
		"the topic was created again":       {state{}, true, true, holding("other", 0, 30), nil},
		"its first offset has expired":      {state{}, true, true, holding("id", 20, 30), nil},
		"the log was truncated":             {state{}, true, true, holding("id", 0, 5), nil},
	} {
		notes, _ := newNotes(t)
		must(t, startConfig(c.fromNow).settleStart(t.Context(), notes, &c.before, c.first, holding("id", 0, 12)))
		var s state
		must(t, startConfig(true).settleStart(t.Context(), notes, &s, true, c.now))
		if got := s.FirstOffsets["files"]; !maps.Equal(got, c.want) {
			t.Errorf("%s: it begins at %v, want %v", name, got, c.want)
		}
	}
}

func TestStartOfVersion1(t *testing.T) {
	notes, name := newNotes(t)
	sample, err := os.ReadFile(filepath.Join("testdata/v1", startNote))
	must(t, err)
	must(t, os.WriteFile(name, sample, 0o600))
	var s state
	must(t, startConfig(true).settleStart(t.Context(), notes, &s, true, holding("1vSmLeK8TQa0cQ3mJb8Zfw==", 0, 30)))
	if got, err := os.ReadFile(name); s.FirstOffsets["files"][0] != 12 || string(got) != strings.TrimSpace(string(sample)) {
		t.Errorf("it begins at %v, and saves %s (error: %v)", s.FirstOffsets, got, err)
	}
}

func TestUnusableStartEndsAReceiverThatNeedsIt(t *testing.T) {
	for text, want := range map[string]string{`{"chunkline":2}`: "upgrade chunkline", `{"chunkline":1,"top`: "is damaged"} {
		notes, name := newNotes(t)
		must(t, os.WriteFile(name, []byte(text), 0o600))
		if permanent, err := startConfig(true).begin(t.Context(), notes, &state{}, true, holding("id", 0, 30)); !permanent || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}
