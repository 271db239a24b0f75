// Package session is a worker's life within one epoch of the ledger. It steps the stager
// and the task runner, sends the heartbeats that speak for both, probes the stores, and
// stops in good order.
//
// A Session belongs to one event loop, as package job describes.
package session

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"chunkline/coordinator/api/wire"
	"chunkline/source/filter"
	"chunkline/source/roster"
	"chunkline/storage"
	"chunkline/worker/internal/job"
	"chunkline/worker/internal/record"
	"chunkline/worker/internal/stager"
	"chunkline/worker/internal/tasks"
)

// drainGrace is how long a task may go on once the worker is stopping.
const drainGrace = 3 * time.Second

// probePatience bounds both the time between probes and the time for which one may go
// unanswered before that is a problem. So a store that hangs shows within twice this time.
const probePatience = 10 * time.Second

// Session joins a stager and a task runner. All that passes between them is a file
// that is whole in memory, which the stager hands to the runner to be merged.
type Session struct {
	*job.Env
	Stager *stager.Stager
	Tasks  *tasks.Runner
	// Findings and Warnings go into the status: what the store was found to do, and
	// what weakens a promise.
	Findings, Warnings []string
	// NearRetention has each partition's offset below which Kafka will soon delete the records.
	NearRetention map[record.Partition]int64
	// OfferEntry, if set, takes each roster entry that the leader hands to this worker. It must not block.
	OfferEntry func(roster.Entry)

	filter                   filter.Filter // for the status
	rosterMade               int64         // of the last entries that were handed over
	heartbeats, probes       job.Periodic
	coordinator, store, dest job.Problem
	destHung                 bool
	// unanswered is set while a probe is overdue. It is only reported, since the store may just be slow.
	unanswered job.Problem
	// probingStaging tells the loop which of the two stores the probe is waiting for.
	probingStaging atomic.Bool

	drainingSince, busyAt time.Time
	leaving, drained      bool
}

// New returns a session that works until Err says why not. env must have been started.
func New(env *job.Env, staging stager.Config, running tasks.Config) *Session {
	runner := tasks.New(env, running)
	staging.Merge = runner.Merge
	return &Session{Env: env, Stager: stager.New(env, staging), Tasks: runner, filter: running.Mirrors.Filter}
}

// Err returns why the session has ended, or nil.
func (s *Session) Err() error { return context.Cause(s.Ctx) }

// Step starts whatever is due. Call it after any call to the stager or any job's
// result, and at least every job.Tick.
func (s *Session) Step() {
	if s.Err() != nil {
		return
	}
	now := s.Now()
	s.Stager.Step()
	s.Tasks.Step(s.store == "" && s.dest == "") // otherwise another worker may do better
	if !s.drainingSince.IsZero() {
		s.drain(now)
	}
	s.heartbeat(now)
	s.probe(now)
}

// Problems returns what keeps the worker from working.
func (s *Session) Problems() (texts []string) {
	kafka, staging, deadLetters := s.Stager.Problems()
	disk, permission, publishing, events := s.Tasks.Problems()
	for _, p := range []job.Problem{s.coordinator, kafka, cmp.Or(s.dest, s.store, s.unanswered, staging, publishing), disk, permission, deadLetters, events} {
		if p != "" {
			texts = append(texts, string(p))
		}
	}
	return texts
}

// outage returns the problem that keeps chunks from getting from Kafka to the destination, if there is one.
func (s *Session) outage() string {
	kafka, staging, _ := s.Stager.Problems()
	disk, permission, _, _ := s.Tasks.Problems()
	return string(cmp.Or(s.dest, s.store, s.unanswered, staging, disk, permission, kafka))
}

// heartbeat renews the leases, and tells the leader how the worker is doing.
func (s *Session) heartbeat(now time.Time) {
	if !s.heartbeats.Due(now, min(time.Second, s.LeaseTime()/5)) || s.leaving {
		return
	}
	stats := s.Stager.Stats()
	beat := &wire.Beat{
		Epoch: s.Terms().Epoch, Worker: s.Worker, Tokens: s.Tasks.Tokens(s.destHung), Warnings: s.Warnings, Store: s.Findings,
		Partitions: int32(stats.AllPartitions), Bytes: stats.Staged.Parts + stats.Staged.Segments + stats.Staged.Whole,
		Problems: slices.DeleteFunc(s.Problems(), func(p string) bool { return p == string(s.coordinator) }),
		Outage:   s.outage(), RosterMade: s.rosterMade,
	}
	for _, p := range stats.Assigned {
		beat.Readings = append(beat.Readings, &wire.Beat_Reading{
			Topic: p.Topic, Partition: p.Number, Lag: p.Lag, CaughtUp: now.Sub(p.AtEnd) < s.LeaseTime(),
			LogStart: p.LogStart, NearRetention: s.NearRetention[p.Partition], End: p.Committed + p.Lag, EndUnknown: !p.EndKnown,
		})
	}
	if f := s.filter; len(f.Include)+len(f.Exclude) > 0 {
		beat.Filter = &wire.Beat_Filter{Include: validText(f.Include), Exclude: validText(f.Exclude)}
		beat.Filter.Skipped, beat.Filter.Recent = s.Stager.Skipped()
	}
	s.heartbeats.Run(s, func() func() {
		reply, err := s.Coordinator.Heartbeat(s.Ctx, beat)
		return func() {
			switch s.SetProblem(&s.coordinator, "the coordinators", err); {
			case err != nil:
			case reply.Terms.GetEpoch() != beat.Epoch:
				s.Stop(wire.ErrNewEpoch)
			default:
				s.SetTerms(reply.Terms)
				s.Tasks.Cancel(reply.Lost)
				s.Stager.QueueRetries(reply.Retries)
				s.Stager.NoteWatermarks(reply.Watermarks, reply.Awaited)
				s.offerEntries(reply.Roster)
			}
		}
	})
}

// validText makes globs fit for a heartbeat, which cannot be encoded with a string that is not UTF-8.
func validText(globs filter.Globs) (valid []string) {
	for _, glob := range globs {
		valid = append(valid, strings.ToValidUTF8(glob, "\uFFFD"))
	}
	return valid
}

// offerEntries passes on the entries of a heartbeat's reply, which may have none.
func (s *Session) offerEntries(made *wire.Roster) {
	if made == nil || s.OfferEntry == nil {
		return
	}
	s.rosterMade = made.Made
	for _, value := range made.Entries {
		if e, err := roster.Decode(value); err != nil {
			s.Log.Warn("the leader has made a roster entry that this worker cannot read", "error", err)
		} else {
			s.OfferEntry(e)
		}
	}
}

// probe finds an outage of the destination or the staging area, and its end, whether
// or not there is work.
func (s *Session) probe(now time.Time) {
	interval := min(s.LeaseTime(), probePatience)
	if s.probes.Running && s.unanswered == "" && now.Sub(s.probes.Last) >= interval && s.store == "" && s.dest == "" {
		what := s.Dest.Name()
		if s.probingStaging.Load() {
			what = "the store"
		}
		s.SetProblem(&s.unanswered, what, fmt.Errorf("it has not answered a probe within %s", interval))
	}
	if s.store != "" || s.dest != "" {
		interval = job.MaxBackoff
	}
	if !s.probes.Due(now, interval) {
		return
	}
	s.probes.Run(s, func() func() {
		var destErr, stagingErr error
		_ = s.Retry(s.Ctx, func() error { // the two errors are noted apart
			s.probingStaging.Store(false)
			if destErr, stagingErr = s.Dest.Probe(s.Ctx, s.LeaseTime()), nil; destErr == nil {
				s.probingStaging.Store(true)
				stagingErr = s.Staging.Probe(s.Ctx)
			}
			return cmp.Or(destErr, stagingErr)
		})
		return func() {
			if destErr == nil && stagingErr == nil {
				s.SetProblem(&s.unanswered, "the probe", nil)
			}
			s.SetProblem(&s.dest, s.Dest.Name(), destErr)
			s.SetProblem(&s.store, "the store", stagingErr)
			s.Stager.DestDown, s.destHung = destErr != nil, errors.Is(cmp.Or(destErr, stagingErr), storage.ErrHung)
		}
	})
}

// Drain begins to stop: the worker takes no more work, finishes or hands back what it
// has, commits its offsets, and tells the leader that it is leaving.
func (s *Session) Drain() {
	if s.drainingSince.IsZero() {
		s.drainingSince, s.busyAt = s.Now(), s.Now()
		s.Stager.Drain()
		s.Tasks.Drain()
	}
}

// Drained reports whether nothing is left to do after Drain.
func (s *Session) Drained() bool { return s.drained }

func (s *Session) drain(now time.Time) {
	if now.Sub(s.drainingSince) >= drainGrace {
		s.Tasks.Cancel(s.Tasks.Tokens(false))
	}
	if s.Stager.Busy() || s.Tasks.Busy() {
		s.busyAt = now
		return
	}
	if s.leaving || s.heartbeats.Running || !s.Stager.CommittedSince(s.busyAt) {
		return
	}
	s.leaving = true
	last := &wire.Beat{Epoch: s.Terms().Epoch, Worker: s.Worker, Leaving: true}
	s.heartbeats.Run(s, func() func() {
		_, _ = s.Coordinator.Heartbeat(s.Ctx, last) // if this fails, the leader forgets the worker within a lease
		return func() { s.drained = true }
	})
}
