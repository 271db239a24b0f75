package leader

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"chunkline/coordinator/api"
	"chunkline/coordinator/internal/ledger"
)

// failingAttempts is how often an executor must fail on one event for that to be a problem.
const failingAttempts = 3

// The status names stuckShown stuck files, and counts up to stuckCounted.
const stuckShown, stuckCounted = 3, 10_000

// NoWorker is the outage of a pipeline from which no worker is heard.
const NoWorker = "no worker is running"

// Problems returns what is wrong with the workers, the coordinators, the gaps, the executors and the
// files of a status. whyNoWorker, if set, explains an empty list of workers.
func (r *Leader) Problems(l *ledger.Ledger, s api.Status, whyNoWorker string, now time.Time) []string {
	found := []string{}
	if len(s.Workers)+len(s.WaitingWorkers) == 0 {
		found = append(found, cmp.Or(whyNoWorker, r.Outage(l, now), "no worker has reported to the new leader yet"))
	}
	for _, worker := range s.WaitingWorkers {
		found = append(found, waitsFor(worker.ID, worker.For))
	}
	for _, worker := range s.Workers {
		for _, problem := range worker.Problems {
			found = append(found, fmt.Sprintf("worker %s: %s", worker.ID, problem))
		}
	}
	for _, m := range s.Mirrors {
		if problem := m.Problem(); problem != "" {
			found = append(found, problem)
		}
	}
	return append(found, slices.Concat(NodeProblems(s.Nodes), gapProblems(s), executorProblems(s.Runs), r.stuckProblems(l, now))...)
}

func waitsFor(worker, cause string) string { return "worker " + worker + " is waiting for " + cause }

// NodeProblems returns what is wrong with the coordinators.
func NodeProblems(nodes []api.Node) (found []string) {
	for _, node := range nodes {
		if node.Problem != "" {
			found = append(found, node.Problem)
		}
	}
	return found
}

// Stuck returns up to most generations that are not getting any further.
func (r *Leader) Stuck(l *ledger.Ledger, now time.Time, most int) []ledger.Stuck {
	found := l.Failing(most)
	if !r.reading(l, now) {
		return found
	}
	return append(found, l.Idle(r.Stamp(l, now), most-len(found))...)
}

// reading reports whether chunks get from Kafka to the store. Otherwise those that a file lacks may well be in Kafka.
func (r *Leader) reading(l *ledger.Ledger, now time.Time) bool {
	return len(r.workers) > 0 && r.Outage(l, now) == ""
}

// Outage says why chunks that are in Kafka may not be getting to the store, or is empty. A worker
// that runs may not have been heard yet in the term's first lease period.
func (r *Leader) Outage(l *ledger.Ledger, now time.Time) string {
	if len(r.workers) == 0 && len(r.waiting) > 0 {
		id := slices.Min(slices.Collect(maps.Keys(r.waiting)))
		return waitsFor(id, r.waiting[id].beat.Waiting)
	}
	if lease := time.Duration(l.Terms().Lease); len(r.workers) == 0 && lease > 0 && now.Sub(r.began) >= lease {
		return NoWorker
	}
	for _, id := range slices.Sorted(maps.Keys(r.workers)) {
		if outage := r.workers[id].beat.Outage; outage != "" {
			return waitsFor(id, outage)
		}
	}
	return ""
}

// executorProblems names, for each executor, the oldest run that keeps failing or is no longer retried.
func executorProblems(runs api.Runs) (found []string) {
	named := map[string]bool{}
	for _, run := range runs.Failures {
		if named[run.Executor] || run.Attempts < failingAttempts && !run.Parked {
			continue
		}
		named[run.Executor] = true
		how := fmt.Sprintf("keeps failing on %q, after %d attempts", run.Path, run.Attempts)
		if run.Parked {
			how = fmt.Sprintf("has failed on %q, and waits for an operator", run.Path)
		}
		found = append(found, fmt.Sprintf("the %s executor %s: %s (see chunkline executors)", run.Executor, how, run.Error))
	}
	return found
}

func (r *Leader) stuckProblems(l *ledger.Ledger, now time.Time) (found []string) {
	for i, s := range r.Stuck(l, now, stuckShown+1) {
		if i == stuckShown {
			count, atLeast := l.CountStuck(r.Stamp(l, now), r.reading(l, now), stuckCounted), ""
			if count >= stuckCounted {
				atLeast = "at least "
			}
			return append(found, fmt.Sprintf("more files are stuck, %s%d in all (see chunkline files --state receiving, and --state merging)", atLeast, count))
		}
		why := "its tasks keep failing: " + s.Reason
		if s.Idle > 0 {
			why = fmt.Sprintf("it lacks %s, and nothing has come from %s for %s", MissingChunks(s.Generation), cmp.Or(s.Source, "its sender"), s.Idle.Round(time.Second))
			if s.Reason != "" {
				why += ": " + s.Reason
			}
		}
		found = append(found, fmt.Sprintf("the file %q is stuck: %s", s.Path, why))
	}
	return found
}

// MissingChunks gives "chunk 4" or "chunks 4, 7-9", and shortens a long list.
func MissingChunks(g api.Generation) string {
	const most = 5
	missing := g.Chunks.Missing
	if len(missing) == 0 {
		return "its last chunk"
	}
	text := api.SetOf(missing).Head(most).List()
	switch {
	case len(missing) > most:
		text += fmt.Sprintf(" and %d more", api.SetOf(missing[most:]).Count())
	case g.Chunks.Total == nil:
		text += " and any later ones"
	case len(missing) == 1 && missing[0][0] == missing[0][1]:
		return "chunk " + text
	}
	return "chunks " + text
}
