package roster

import (
	"fmt"
	"os"
	"reflect"
	"strings"
	"testing"
	"time"
)

var noon = time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)

func TestTheStoredSampleOpens(t *testing.T) {
	sample, err := os.ReadFile("testdata/entry-v1.json")
	if err != nil {
		t.Fatal(err)
	}
	want := Entry{
		Site: "mfzwizltoruw63tfon2gk43umv", Group: "berlin", Holder: "k3d7q2xw", Process: "p5r2m7ca", Term: 2,
		Dest: "file:///srv/delivered", Written: noon, Exclude: []string{"*.tmp"}, Topic: "chunkline", TopicID: "000102030405060708090a0b0c0d0e0f",
		Partitions: []Partition{{Read: 950, End: 1000, Gaps: []Gap{{First: 100, End: 400}}}, {Number: 1, Began: 70, Waived: true, Read: 80, End: 80}},
		Unfinished: 2, Problems: []string{"Kafka deleted 300 records before they were read"}, Asks: 1,
		Senders: []Sender{{Name: "edge-1", Heard: noon.Add(-30 * time.Second), Backlog: 3, BacklogBytes: 4096, Owed: 12}},
	}
	written, err := Encode(want)
	if err != nil {
		t.Fatal(err)
	}
	for _, value := range [][]byte{sample, written} {
		if got, err := Decode(value); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("got %+v and %v from %s", got, err, value)
		}
	}
	if want.Behind() != 50 || want.Admits("a/b.tmp") || !want.Admits("a/b") || !want.Live(noon.Add(time.Minute)) || want.Live(noon.Add(SilentAfter)) {
		t.Error("the sample is misjudged")
	}
}

func TestTheStoredSampleWithAMirrorOpens(t *testing.T) {
	sample, err := os.ReadFile("testdata/entry-v1-mirror.json")
	if err != nil {
		t.Fatal(err)
	}
	earlier := noon.Add(-time.Hour)
	want := Entry{
		Site: "s", Group: "g", Topic: "t", Written: noon, Stopped: true, Refuses: "other/run", Include: []string{"app/"}, Checkpoint: "e.2",
		Senders: []Sender{{Name: "build", ID: "j1", Heard: noon, Stopped: true}, {Name: "edge", ID: "j2", Heard: earlier, Silent: true}},
		Mirrors: []Mirror{{
			Prefix: "app", Manifest: Manifest{ID: "m2", Created: noon}, Applied: Manifest{ID: "m1", Created: earlier},
			State: Pending, Reason: "a link is left out", Lacks: 3, Wanted: []Entries{{First: 4, End: 7}}, Round: 2,
		}},
	}
	if got, err := Decode(sample); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v and %v", got, err)
	}
}

func TestAnEntryOfALaterVersionIsStillASite(t *testing.T) {
	e, err := Decode([]byte(`{"partitions": "changed", "exclude": ["*"], "chunkline": 2, "site": "s", "group": "g", "topic": "t", "caught_up": true}`))
	if err != nil || e.Site != "s" || e.CaughtUp || !e.Admits("a") || len(e.Problems) != 1 || !strings.Contains(e.Problems[0], "upgrade") {
		t.Errorf("got %+v and %v", e, err)
	}
}

func TestJunkIsRefusedWithItsCause(t *testing.T) {
	const known = `{"chunkline": 1, "site": "s", "group": "g", "topic": "t", `
	for value, want := range map[string]string{
		"":                                     "not a roster entry",
		"null":                                 "no version",
		`{"chunkline": 1}`:                     "lacks",
		`{"chunkline": 2}`:                     "lacks",
		known + `"include": ["["]}`:            "glob",
		known + `"partitions": [{"read":-1}]}`: "negative",
		strings.Repeat(" ", MaxSize+1):         "limit",
	} {
		if _, err := Decode([]byte(value)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.80q: got %v, want a mention of %q", value, err, want)
		}
	}
}

func TestAnEntryWithTooManySendersKeepsTheLatest(t *testing.T) {
	e := Entry{Site: "s", Group: "g", Topic: "t"}
	for i := range 4000 {
		e.Senders = append(e.Senders, Sender{Name: fmt.Sprintf("%0250d", i), Heard: noon.Add(time.Duration(i) * time.Second)})
	}
	value, err := Encode(e)
	if err != nil {
		t.Fatal(err)
	}
	if got, err := Decode(value); err != nil || got.Senders[0].Name != e.Senders[3999].Name {
		t.Errorf("got %d senders and %v", len(got.Senders), err)
	}
}
