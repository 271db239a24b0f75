package output

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"chunkline/cmd/internal/config"
	"chunkline/coordinator/api"
)

// Status lays out the state of the whole pipeline.
func Status(t Table, s api.Status) {
	t.field("Leader", cmp.Or(s.Leader, "none"))
	if s.Leader == "" && s.AnsweredBy != "" {
		t.field("Answered by", s.AnsweredBy)
		t.field("Ledger as of", age(s.AsOf, "never: this node has applied no log entry"))
		t.field("Workers as of", age(s.WorkersAsOf, "not known to this node"))
	}
	if p := s.Pipeline; p != nil {
		t.field("Pipeline", fmt.Sprintf("%s to %s, as group %s, %s", strings.Join(p.Topics, ", "), p.Dest, p.Group, p.Guarantee))
	}
	f := s.Files
	t.field("Files", fmt.Sprintf("%d receiving, %d merging, %d published, %d failed", f.Receiving, f.Merging, f.Published, f.Failed))
	t.field("Dead letters", fmt.Sprint(s.DeadLetters))
	if s.OpenGaps > 0 {
		t.field("Gaps", fmt.Sprintf("%d, of which %d open", s.Gaps, s.OpenGaps))
	} else {
		t.field("Gaps", fmt.Sprint(s.Gaps))
	}
	if s.Runs.Pending > 0 {
		t.field("Executors", runCounts(s.Runs))
	}
	if k := s.Kept; k.Beside.Files+k.Versions.Files > 0 || k.KeepVersions > 0 {
		t.field("Kept", fmt.Sprintf("%s beside their paths, %s as versions", amount(k.Beside), amount(k.Versions)))
	}
	if s.Replacements > 0 {
		t.field("Replacements", fmt.Sprintf("%d files were published over another sender's", s.Replacements))
	}
	for _, problem := range s.Problems {
		t.field("Problem", problem)
	}
	for _, warning := range s.Warnings {
		t.field("Warning", warning)
	}

	t.section(len(s.Nodes), "NODE", "ADDRESS", "STATE", "LAST SEEN")
	for _, n := range s.Nodes {
		t.row(n.ID, n.Address, n.State, since(s, n.LastSeen))
	}
	t.section(len(s.Workers), "WORKER", "PARTITIONS", "LAG", "STAGED", "TASKS", "LAST SEEN")
	for _, w := range s.Workers {
		t.row(w.ID, fmt.Sprint(len(w.Partitions)), fmt.Sprint(w.Lag), config.ByteSize(w.Bytes).String(), fmt.Sprint(w.Tasks), since(s, w.LastSeen))
	}
	t.section(len(s.Senders), "SENDER", "STATE", "BACKLOG", "OWES", "LAST HEARTBEAT")
	for _, sender := range firstFew(s.Senders) {
		t.row(sender.Name, senderState(sender), fmt.Sprint(sender.Backlog), fmt.Sprint(sender.Owed), since(s, sender.LastHeartbeat))
	}
	findings := api.StoreFindings(s.Workers)
	t.section(len(findings), "PROBED BY", "STORE")
	for _, f := range findings {
		t.row(f.Workers, f.Sentence)
	}
	// A floor is a partition's commit watermark, which an unfinished file can hold back.
	t.section(len(s.Floors), "FLOOR", "HELD BY")
	for _, f := range s.Floors {
		t.row(position(f.Topic, f.Partition, f.Offset), f.Path)
	}
	t.section(len(s.HeldMarkers), "HELD MARKER", "REASON")
	for _, m := range firstFew(s.HeldMarkers) {
		t.row(m.Path, m.Reason)
	}
	incidents(t, s)
}

func senderState(s api.Sender) string {
	switch {
	case s.Silent:
		return "silent"
	case s.Stopped:
		return "stopped"
	}
	return "running"
}

// Runs lays out the executor runs that are pending or failing.
func Runs(t Table, runs api.Runs) {
	t.row(runCounts(runs))
	failingRuns(t, runs.Failures)
}

func runCounts(runs api.Runs) string {
	return fmt.Sprintf("%d runs pending, %d of them failing", runs.Pending, runs.Failing)
}

func failingRuns(t Table, runs []api.Run) {
	t.section(len(runs), "EVENT", "EXECUTOR", "ATTEMPTS", "PATH", "LAST ERROR")
	for _, r := range runs {
		attempts := fmt.Sprint(r.Attempts)
		if r.Parked {
			attempts += ", parked"
		}
		t.row(r.EventID, r.Executor, attempts, r.Path, r.Error)
	}
}

func incidents(t Table, s api.Status) {
	failingRuns(t, firstFew(s.Runs.Failures))
	t.section(len(s.RecentDeadLetters), "DEAD LETTER", "TIME", "REASON")
	for _, d := range firstFew(s.RecentDeadLetters) {
		t.row(position(d.Topic, d.Partition, d.Offset), localTime(d.Time), d.Reason)
	}
	t.section(len(s.RecentGaps), "GAP", "TIME", "RECORDS", "REASON")
	for _, g := range firstFew(s.RecentGaps) {
		records := "?"
		if g.Records > 0 {
			records = fmt.Sprint(g.Records)
		}
		t.row(position(g.Topic, g.Partition, g.From), localTime(g.Time), records, g.Reason)
	}
	t.section(len(s.RecentReplacements), "REPLACED", "TIME", "FROM", "BY")
	for _, r := range firstFew(s.RecentReplacements) {
		t.row(r.Path, localTime(r.Time), r.Replaced, r.Source)
	}
}

// firstFew returns as much of a list as the table shows; --json has more.
func firstFew[T api.Sender | api.Run | api.HeldMarker | api.DeadLetter | api.Gap | api.Replacement](list []T) []T {
	return list[:min(len(list), 5)]
}

func position(topic string, partition int32, offset int64) string {
	return fmt.Sprintf("%s/%d@%d", topic, partition, offset)
}

// age gives a time with how long ago it was, or otherwise for the zero time.
func age(t time.Time, otherwise string) string {
	if t.IsZero() {
		return otherwise
	}
	return fmt.Sprintf("%s (%s)", localTime(t), ago(time.Since(t)))
}

// since says how long ago t was. It goes by the leader's clock if there is one, as this machine's may differ.
func since(s api.Status, t time.Time) string {
	switch {
	case t.IsZero():
		return "unknown"
	case s.Leader != "" && !s.AsOf.IsZero():
		return ago(s.AsOf.Sub(t))
	}
	return ago(time.Since(t))
}

func ago(d time.Duration) string { return max(0, d).Round(time.Second).String() + " ago" }

func localTime(t time.Time) string { return t.Local().Format(time.RFC3339) }
