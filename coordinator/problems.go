package coordinator

import (
	"fmt"

	"chunkline/coordinator/api"
)

// failingAttempts is how often an executor must fail on one event for that to be a problem.
const failingAttempts = 3

// problemsOf returns what is wrong with the workers, the coordinators and the executors of a leader's status.
func problemsOf(s api.Status) []string {
	found := []string{}
	if len(s.Workers) == 0 {
		found = append(found, "no worker is running")
	}
	for _, worker := range s.Workers {
		for _, problem := range worker.Problems {
			found = append(found, fmt.Sprintf("worker %s: %s", worker.ID, problem))
		}
	}
	return append(append(found, nodeProblems(s.Nodes)...), executorProblems(s.Runs)...)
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
