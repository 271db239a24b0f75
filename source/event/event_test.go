package event_test

import (
	"encoding/json"
	"os"
	"strings"
	"testing"
	"time"

	"chunkline/source/event"
)

func sample() event.Generation {
	return event.Generation{
		Path: "a/b.txt", State: event.Published, ID: "g1",
		Created: time.Date(2026, 1, 2, 3, 4, 5, 6, time.UTC), Updated: time.Date(2026, 1, 2, 3, 4, 7, 0, time.UTC),
		Size: new(int64(10)), Chunks: event.Chunks{Received: 3, Total: new(int64(3)), Missing: []event.Range{}},
		CRC64: "15f9b1ee4cfd9c1d", SHA256: "84d89877f0d4041efb6bf91a16f0248f2fd573e6af05c19f96bedb9f882f7882",
		Source: "edge-1", Meta: event.Metadata{"camera": "7"}, URL: "s3://files/a/b.txt", Worker: "w-abcdefgh",
	}
}

// testdata has events as version 1 wrote them, their ids included.
func TestVersion1IsReadAndWritten(t *testing.T) {
	kept := sample()
	kept.State, kept.Kept, kept.Site, kept.Resend = event.Kept, "a/b~20260102T030405.000000006Z-1a2b3c4d.txt", "s1", 2
	kept.URL = "s3://files/" + kept.Kept
	for name, made := range map[string]event.Event{
		"testdata/v1.json":      event.New(event.TypePublished, "chunkline", sample()),
		"testdata/v1-kept.json": event.New(event.TypeKept, "chunkline", kept),
	} {
		stored, err := os.ReadFile(name)
		if err != nil {
			t.Fatal(err)
		}
		decoded, err := event.Decode(stored)
		if err != nil || decoded.Group() != "chunkline" {
			t.Fatalf("%s: group %q, %v", name, decoded.Group(), err)
		}
		for _, e := range []event.Event{decoded, made} {
			if got, _ := json.MarshalIndent(e, "", "  "); string(got) != strings.TrimSpace(string(stored)) {
				t.Errorf("%s: got %s", name, got)
			}
		}
	}
}

func TestAPublishedEventsIDDependsOnGroupPathAndGenerationAlone(t *testing.T) {
	id := func(kind event.Type, group string, change func(*event.Generation)) string {
		g := sample()
		change(&g)
		return event.New(kind, group, g).ID
	}
	same := func(*event.Generation) {}
	later := func(g *event.Generation) {
		g.Updated, g.Worker, g.URL = g.Updated.Add(time.Hour), "other", "s3://other"
	}
	want := id(event.TypePublished, "g", same)
	if got := id(event.TypePublished, "g", later); got != want {
		t.Errorf("another worker at another time gives %s, not %s", got, want)
	}
	seen := map[string]bool{want: true}
	for i, other := range []string{
		id(event.TypePublished, "h", same),
		id(event.TypePublished, "g", func(g *event.Generation) { g.Path += "2" }),
		id(event.TypePublished, "g", func(g *event.Generation) { g.ID += "2" }),
		id(event.TypePublished, "g", func(g *event.Generation) { g.Created = g.Created.Add(1) }),
		id(event.TypeRestored, "g", same),
		id(event.TypeRestored, "g", later),
	} {
		if seen[other] {
			t.Errorf("event %d has the id of another", i)
		}
		seen[other] = true
	}
}

func TestARejectedEventsIDDependsOnKeyAndReasonButNotOnTime(t *testing.T) {
	id := func(key, reason string, later time.Duration) string {
		g := sample()
		g.State, g.Key, g.Reason, g.Updated = event.Rejected, key, reason, g.Updated.Add(later)
		return event.New(event.TypeRejected, "g", g).ID
	}
	first := id("a", "why", 0)
	if id("a", "why", time.Hour) != first || id("b", "why", 0) == first || id("a", "why else", 0) == first {
		t.Error("the id changes with the time, or not with the key or the reason")
	}
}

func TestOtherRecordsAreRefused(t *testing.T) {
	for _, text := range []string{"", "null", `{"specversion":"1.0","id":"1","source":"elsewhere"}`} {
		if _, err := event.Decode([]byte(text)); err == nil {
			t.Errorf("%q decodes", text)
		}
	}
}
