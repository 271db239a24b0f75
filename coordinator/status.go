package coordinator

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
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
		whyNoWorker = c.standalone.whyNotReady()
	}
	c.replica.with(func(l *ledger.Ledger) {
		s = l.Status()
		t.leader.ShowWorkers(l, &s, now)
		s.Nodes, s.Warnings = nodes, deadLetterWarnings(t.leader.DeadLetters(l))
		if t.upgradeWarning != "" {
			s.Warnings = append(s.Warnings, t.upgradeWarning)
		}
		s.Problems = t.leader.Problems(l, s, whyNoWorker, now)
	})
	s.Leader, s.AnsweredBy, s.AsOf, s.WorkersAsOf = c.Node.ID, c.Node.ID, now.UTC(), now.UTC()
	if c.standalone != nil {
		s.GoneWorkers = nil // its worker cannot be gone while it answers
	}
	s.Warnings = append(s.Warnings, warningsOf(s)...)
	c.annotate(&s)
	return s
}

// annotate adds what helps a reader of the status: whose it is, why each mirror stands as it does, and which paths
// its sentences name.
func (c *coordinator) annotate(s *api.Status) {
	s.Receiver = c.standalone != nil
	for i := range s.Mirrors {
		s.Mirrors[i].Why = s.Mirrors[i].Explain()
	}
	c.replica.view(func(l *ledger.Ledger) {
		for _, sentence := range slices.Concat(s.Problems, s.Warnings) {
			for _, m := range quotations(sentence) {
				if l.Knows(m.Path) && !slices.Contains(s.Mentions, m) {
					s.Mentions = append(s.Mentions, m)
				}
			}
		}
	})
}

// quotations finds what the verb %q has put into a sentence.
func quotations(sentence string) (found []api.Mention) {
	for at := strings.IndexByte(sentence, '"'); at >= 0; at = strings.IndexByte(sentence, '"') {
		quoted, _ := strconv.QuotedPrefix(sentence[at:]) // it is empty after a stray quotation mark
		if path, err := strconv.Unquote(quoted); err == nil {
			found = append(found, api.Mention{Quoted: quoted, Path: path})
		}
		sentence = sentence[at+max(1, len(quoted)):]
	}
	return found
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
		var paths []string
		for _, path := range s.Superseding {
			paths = append(paths, strconv.Quote(path))
		}
		found = append(found, fmt.Sprintf("new versions of %s keep superseding the last before it is published: send them less often, or with --delta",
			enumerate("path", paths)))
	}
	return slices.Concat(found, goneWarnings(s.GoneWorkers), silenceWarnings(s.Senders), foreignWarnings(s))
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
