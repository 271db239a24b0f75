package coordinator

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"chunkline/coordinator/api"
	"chunkline/coordinator/ledger"
)

// failingAttempts is how often an executor must fail on one event for that to be a problem.
const failingAttempts = 3

// stuckShown is how many stuck files the status names.
const stuckShown = 3

// problemsOf returns what is wrong with the workers, the coordinators and the executors of a leader's status.
func problemsOf(s api.Status, whyNoWorker string) []string {
	found := []string{}
	if len(s.Workers) == 0 {
		found = append(found, whyNoWorker)
	}
	for _, worker := range s.Workers {
		for _, problem := range worker.Problems {
			found = append(found, fmt.Sprintf("worker %s: %s", worker.ID, problem))
		}
	}
	return append(append(found, nodeProblems(s.Nodes)...), executorProblems(s.Runs)...)
}

// whyNoWorker explains an empty list of workers.
func (c *coordinator) whyNoWorker(newLeader bool) string {
	switch {
	case c.standalone != nil:
		return "the receiver is not ready: " + cmp.Or(strings.Join(c.standalone.worker.Problems(), "; "), "starting")
	case newLeader:
		return "no worker has reported to the new leader yet"
	}
	return "no worker is running"
}

func nodeProblems(nodes []api.Node) (found []string) {
	for _, node := range nodes {
		if node.Problem != "" {
			found = append(found, node.Problem)
		}
	}
	return found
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

func stuckProblems(stuck []ledger.Stuck) (found []string) {
	for i, s := range stuck {
		if i == stuckShown {
			return append(found, "more files are stuck (see chunkline files --state receiving, and --state merging)")
		}
		why := "its tasks keep failing: " + s.Reason
		if s.Idle > 0 {
			why = fmt.Sprintf("it lacks %s, and nothing has come from %s for %s", missingChunks(s.Generation), cmp.Or(s.Source, "its sender"), s.Idle.Round(time.Second))
			if s.Reason != "" {
				why += ": " + s.Reason
			}
		}
		found = append(found, fmt.Sprintf("the file %q is stuck: %s", s.Path, why))
	}
	return found
}

// missingChunks gives "chunk 4" or "chunks 4, 7-9", and shortens a long list.
func missingChunks(g api.Generation) string {
	const most = 5
	missing := g.Chunks.Missing
	if len(missing) == 0 {
		return "its last chunk"
	}
	var runs []string
	for _, r := range missing[:min(len(missing), most)] {
		if r[0] == r[1] {
			runs = append(runs, fmt.Sprint(r[0]))
		} else {
			runs = append(runs, fmt.Sprintf("%d-%d", r[0], r[1]))
		}
	}
	text := strings.Join(runs, ", ")
	switch {
	case len(missing) > most:
		text += " and more"
	case g.Chunks.Total == nil:
		text += " and any later ones"
	case len(missing) == 1 && missing[0][0] == missing[0][1]:
		return "chunk " + text
	}
	return "chunks " + text
}

// outage returns what the leader knows to be holding files up, or "".
func (c *coordinator) outage() (outage string) {
	c.replica.with(func(l *ledger.Ledger) {
		if t := c.replica.term; t != nil {
			outage = t.leader.Outage(l, time.Now())
		}
	})
	return outage
}

// blame gives an outage as the reason of an unfinished generation that has none of
// its own. It would otherwise seem to be waiting for its sender.
func blame(g *api.Generation, outage string) {
	if g.Reason == "" && unfinished(*g) {
		g.Reason = outage
	}
}

func unfinished(g api.Generation) bool { return g.State == api.Receiving || g.State == api.Merging }
