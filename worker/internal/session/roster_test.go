package session

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"testing"
	"time"

	"chunkline/coordinator/api/wire"
	"chunkline/source/roster"
	"chunkline/worker/internal/job"
)

// fakeRoster is a writer, and a scheduler that runs each job at once.
type fakeRoster struct {
	job.Scheduler
	now      time.Time
	err      error
	attempts int
}

func (f *fakeRoster) Now() time.Time       { return f.now }
func (f *fakeRoster) Go(job func() func()) { job()() }

func (f *fakeRoster) WriteRoster(context.Context, []roster.Entry) error {
	f.attempts++
	return f.err
}

func TestARosterThatCannotBeWrittenIsAWarningUntilItIs(t *testing.T) {
	f := &fakeRoster{now: time.Unix(1, 0), err: errors.New("no leader")}
	s := &Session{Env: &job.Env{Scheduler: f, Log: slog.New(slog.DiscardHandler)}, Roster: f}
	s.Start(t.Context(), &wire.Terms{})
	entry, err := roster.Encode(roster.Entry{Site: "north", Group: "g", Topic: "t"})
	if err != nil {
		t.Fatal(err)
	}
	s.roster.latest, s.roster.received = &wire.Roster{Entries: [][]byte{entry}}, f.now
	step := func(after time.Duration, attempts int, warns bool) {
		t.Helper()
		f.now = f.now.Add(after)
		s.writeRoster(f.now)
		if warnings := strings.Join(s.warnings(), ""); f.attempts != attempts || strings.Contains(warnings, "no leader") != warns {
			t.Fatalf("%d attempts, and the warnings are %q", f.attempts, warnings)
		}
	}
	step(0, 1, true)
	step(time.Second, 1, true)
	f.err = nil
	step(rosterBackoff, 2, false)
	step(rosterBackoff, 2, false)
}
