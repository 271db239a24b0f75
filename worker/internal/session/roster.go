package session

import (
	"context"
	"time"

	"chunkline/coordinator/api/wire"
	"chunkline/source/roster"
	"chunkline/worker/internal/job"
)

// rosterBackoff is the pause after entries could not be written.
const rosterBackoff = 5 * time.Second

// RosterWriter writes a site's entries, one for each chunk topic.
type RosterWriter interface {
	WriteRoster(ctx context.Context, entries []roster.Entry) error
}

// rosterQueue is the latest entries that the leader has handed to this worker. No file ever waits for them.
type rosterQueue struct {
	job.Periodic
	latest   *wire.Roster
	written  *wire.Roster
	received time.Time // when latest was
	warning  string
}

func (s *Session) writeRoster(now time.Time) {
	q, pause := &s.roster, time.Duration(0)
	if q.warning != "" {
		pause = rosterBackoff
	}
	if q.latest == q.written || s.Roster == nil || s.leaving || !q.Due(now, pause) {
		return
	}
	latest := q.latest
	if now.Sub(q.received) > roster.RenewEvery+rosterBackoff { // another worker has taken over, and may have written newer ones
		q.written, q.warning = latest, ""
		return
	}
	q.Run(s, func() func() {
		err := s.sendRoster(latest)
		return func() {
			switch {
			case err == nil:
				q.written, q.warning = latest, ""
			case s.Err() == nil:
				if q.warning == "" {
					s.Log.Warn("the roster cannot be written; files arrive all the same, but senders do not learn what this site lacks", "error", err)
				}
				q.warning = "the roster cannot be written, so senders do not learn what this site lacks: " + job.Reason(err)
			}
		}
	})
}

func (s *Session) sendRoster(made *wire.Roster) error {
	var entries []roster.Entry
	for _, value := range made.Entries {
		e, err := roster.Decode(value)
		if err != nil {
			return err
		}
		entries = append(entries, e)
	}
	return s.Roster.WriteRoster(s.Ctx, entries)
}

// warnings returns what weakens a promise.
func (s *Session) warnings() []string {
	if s.roster.warning == "" {
		return s.Warnings
	}
	return append([]string{s.roster.warning}, s.Warnings...)
}
