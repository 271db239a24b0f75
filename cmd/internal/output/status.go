package output

import (
	"cmp"
	"fmt"
	"iter"
	"slices"
	"strings"
	"time"

	"chunkline/cmd/internal/config"
	"chunkline/coordinator/api"
)

// Status lays out the state of the whole pipeline.
func Status(t Table, s api.Status) {
	if !s.Receiver {
		t.field("Leader", cmp.Or(s.Leader, "none"))
	}
	if s.Leader == "" && s.AnsweredBy != "" && !s.Receiver {
		t.field("Answered by", s.AnsweredBy)
		t.field("Ledger as of", age(s.AsOf, "not known: this node has read no log entry yet"))
		t.field("Workers as of", age(s.WorkersAsOf, "not known to this node"))
	}
	if p := s.Pipeline; p != nil {
		t.field("Pipeline", fmt.Sprintf("%s to %s, as group %s, %s", strings.Join(p.Topics, ", "), p.Dest, p.Group, p.Guarantee))
	}
	if f := s.Filter; f != nil {
		t.field("Include", strings.Join(f.Include, "  "))
		t.field("Exclude", strings.Join(f.Exclude, "  "))
		t.field("Skipped", fmt.Sprintf("%d since the start", f.Skipped))
	}
	t.field("Lag", strings.TrimSuffix(s.Progress.String()+": "+s.Progress.Reason, ": "))
	if s.Leader == "" && s.AsOf.IsZero() {
		t.field("Files", "not known")
	} else {
		counts(t, s)
	}
	for _, problem := range s.Problems {
		t.field("Problem", problem)
	}
	for _, warning := range s.Warnings {
		t.field("Warning", warning)
	}

	if !s.Receiver {
		t.section(len(s.Nodes), "NODE", "ADDRESS", "STATE", "LAST SEEN")
		for _, n := range s.Nodes {
			t.row(n.ID, n.Address, n.State, since(s, n.LastSeen))
		}
	}
	workers(t, s)
	mirrors(t, s.Mirrors)
	t.section(len(s.Senders), "SENDER", "STATE", "BACKLOG", "OWES", "LAST HEARTBEAT")
	for sender := range firstFew(t, s.Senders, int64(len(s.Senders)+s.MoreSenders)) {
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
	for m := range firstFew(t, s.HeldMarkers, int64(len(s.HeldMarkers)+s.MoreHeldMarkers)) {
		t.row(m.Path, m.Reason)
	}
	incidents(t, s)
}

func counts(t Table, s api.Status) {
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
}

func workers(t Table, s api.Status) {
	t.section(len(s.Workers)+len(s.WaitingWorkers)+len(s.GoneWorkers), "WORKER", "PARTITIONS", "LAG", "STAGED", "TASKS", "LAST SEEN", "STATE")
	for _, w := range s.Workers {
		state, lag := "running", w.Progress.String()
		switch {
		case s.Leader == "":
			state = "not known"
		case w.Silent:
			state = "silent"
		case len(w.Partitions) == 0:
			lag = "-"
		}
		t.row(w.ID, fmt.Sprint(len(w.Partitions)), lag, config.ByteSize(w.Bytes).String(), fmt.Sprint(w.Tasks), since(s, w.LastSeen), state)
	}
	for _, w := range s.WaitingWorkers {
		t.row(w.ID, "-", "-", "-", "-", since(s, w.LastSeen), "waiting")
	}
	for _, w := range s.GoneWorkers {
		t.row(w.ID, "-", "-", "-", "-", since(s, w.LastSeen), "gone")
	}
}

func mirrors(t Table, list []api.Mirror) {
	t.section(len(list), "MIRROR", "STATE", "APPLIED MANIFEST", "LACKS", "WHY")
	for _, m := range list {
		applied := "none"
		if m.Applied.ID != "" {
			applied = fmt.Sprintf("%s of %s", m.Applied.ID, localTime(m.Applied.Created))
		}
		t.row(m.Name(), string(m.State), applied, fmt.Sprint(m.Lacks), m.Why)
	}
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
	failingRuns(t, runs, len(runs.Failures))
}

func runCounts(runs api.Runs) string {
	return fmt.Sprintf("%s pending, %d failing", Count(runs.Pending, "run"), runs.Failing)
}

func failingRuns(t Table, runs api.Runs, most int) {
	t.section(len(runs.Failures), "EVENT", "EXECUTOR", "ATTEMPTS", "PATH", "LAST ERROR")
	for r := range first(t, runs.Failures, most, int64(runs.Failing)) {
		attempts := fmt.Sprint(r.Attempts)
		if r.Parked {
			attempts += ", parked"
		}
		t.row(r.EventID, r.Executor, attempts, r.Path, r.Error)
	}
}

func incidents(t Table, s api.Status) {
	failingRuns(t, s.Runs, fewRows)
	if f := s.Filter; f != nil {
		t.section(len(f.RecentSkipped), "SKIPPED", "TIME")
		for file := range firstFew(t, f.RecentSkipped, f.Skipped) {
			t.row(file.Path, localTime(file.Time))
		}
	}
	t.section(len(s.RecentDeadLetters), "DEAD LETTER", "TIME", "REASON")
	for d := range firstFew(t, s.RecentDeadLetters, s.DeadLetters) {
		t.row(position(d.Topic, d.Partition, d.Offset), localTime(d.Time), d.Reason)
	}
	t.section(len(s.RecentGaps), "GAP", "TIME", "RECORDS", "REASON")
	for g := range firstFew(t, s.RecentGaps, s.Gaps) {
		records := "?"
		if g.Records > 0 {
			records = fmt.Sprint(g.Records)
		}
		t.row(position(g.Topic, g.Partition, g.From), localTime(g.Time), records, g.Reason)
	}
	t.section(len(s.RecentReplacements), "REPLACED", "TIME", "FROM", "BY")
	for r := range firstFew(t, s.RecentReplacements, s.Replacements) {
		t.row(r.Path, localTime(r.Time), r.Replaced, r.Source)
	}
}

// fewRows is as much of a list as the status shows; --json has more.
const fewRows = 5

type listed interface {
	api.Sender | api.Run | api.HeldMarker | api.DeadLetter | api.Gap | api.Replacement | api.Skipped
}

func firstFew[T listed](t Table, list []T, total int64) iter.Seq[T] {
	return first(t, list, fewRows, total)
}

// first yields up to most of a list, and then prints how long the whole is, if that is longer.
func first[T listed](t Table, list []T, most int, total int64) iter.Seq[T] {
	list = list[:min(len(list), most)]
	return func(yield func(T) bool) {
		slices.Values(list)(yield)
		if len(list) > 0 && total > int64(len(list)) {
			t.row(fmt.Sprintf("(%d of %d are shown)", len(list), total))
		}
	}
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
