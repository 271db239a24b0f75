package coordinator

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"chunkline/cluster"
	"chunkline/coordinator/api"
	"chunkline/coordinator/internal/ledger"
)

func (c *coordinator) status(w http.ResponseWriter, r *http.Request) {
	t, err := c.verifiedTerm(r.Context())
	if err != nil {
		c.statusWithoutLeader(w, r, errNoLeader)
		return
	}
	writeJSON(w, http.StatusOK, c.leaderStatus(t))
}

// leaderStatus returns the status as the leader knows it. It calls no other node.
func (c *coordinator) leaderStatus(t *term) (s api.Status) {
	var findings []cluster.Finding
	c.replica.with(func(*ledger.Ledger) { findings = t.findings })
	now := time.Now()
	nodes, whyNoWorker := c.nodesOfLeader(findings, now.UTC()), ""
	if c.standalone != nil {
		whyNoWorker = "the receiver is not ready: " + cmp.Or(strings.Join(c.standalone.worker.Problems(), "; "), "starting")
	}
	c.replica.with(func(l *ledger.Ledger) {
		s = l.Status()
		s.Nodes, s.Workers, s.Warnings = nodes, t.leader.Workers(l), deadLetterWarnings(t.leader.DeadLetters(l))
		if t.upgradeWarning != "" {
			s.Warnings = append(s.Warnings, t.upgradeWarning)
		}
		s.Problems = t.leader.Problems(l, s, whyNoWorker, now)
	})
	s.Leader, s.AnsweredBy, s.AsOf, s.WorkersAsOf = c.Node.ID, c.Node.ID, now.UTC(), now.UTC()
	s.Warnings = append(s.Warnings, warningsOf(s)...)
	return s
}

// warningsOf gives each warning once, since workers on one store and one Kafka mostly have the same.
func warningsOf(s api.Status) (found []string) {
	workers := map[string][]string{}
	for _, worker := range s.Workers {
		for _, warning := range worker.Warnings {
			workers[warning] = append(workers[warning], worker.ID)
		}
	}
	for _, warning := range slices.Sorted(maps.Keys(workers)) {
		found = append(found, fmt.Sprintf("%s: %s", enumerate("worker", workers[warning]), warning))
	}
	for _, marker := range s.HeldMarkers {
		if marker.Failed {
			found = append(found, fmt.Sprintf("%q is %s: a running watch or the next send --changed completes the folder; otherwise send what is missing and then the marker again, or release the marker with chunkline replay", marker.Path, marker.Reason))
		}
	}
	if len(s.Superseding) > 0 {
		found = append(found, fmt.Sprintf("new versions of %s keep superseding the last before it is published: send them less often, or with --delta",
			enumerate("path", s.Superseding)))
	}
	return slices.Concat(found, silenceWarnings(s.Senders), foreignWarnings(s))
}

// foreignWarnings has a sentence for each other cluster that has committed in this one's group.
func foreignWarnings(s api.Status) (found []string) {
	partitions, latest := map[string][]string{}, map[string]time.Time{}
	for _, o := range s.ForeignOffsets {
		partitions[o.Cluster] = append(partitions[o.Cluster], fmt.Sprintf("%s/%d", o.Topic, o.Partition))
		if o.Time.After(latest[o.Cluster]) {
			latest[o.Cluster] = o.Time
		}
	}
	for _, other := range slices.Sorted(maps.Keys(partitions)) {
		found = append(found, fmt.Sprintf("another chunkline cluster, %s, has committed offsets in this cluster's consumer group for %s (last noticed at %s); "+
			"they were ignored: give each cluster its own --group", other, enumerate("partition", partitions[other]), latest[other].UTC().Format(time.RFC3339)))
	}
	return found
}

// enumerate gives "worker a" or "workers a, b", and shortens a long list.
func enumerate(noun string, names []string) string {
	const most = 5
	switch {
	case len(names) == 1:
		return noun + " " + names[0]
	case len(names) > most:
		return fmt.Sprintf("%ss %s and %d more", noun, strings.Join(names[:most], ", "), len(names)-most)
	}
	return noun + "s " + strings.Join(names, ", ")
}
