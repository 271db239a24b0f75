package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"chunkline/cmd/internal/text"
	"chunkline/coordinator/api"
)

type statusCmd struct{ queryFlags }

func (c *statusCmd) Run(ctx context.Context, terminal *console) error {
	status, err := c.status(ctx)
	switch {
	case status.Nodes == nil:
		return err
	case c.JSON:
		return errors.Join(printJSON(terminal.stdout, status), err)
	}
	return errors.Join(printStatus(terminal.stdout, status), err)
}

func printStatus(w io.Writer, s api.Status) error {
	t := newTable(w)
	t.field("Leader", cmp.Or(s.Leader, "none"))
	if p := s.Pipeline; p != nil {
		t.field("Pipeline", fmt.Sprintf("%s to %s, as group %s, %s", strings.Join(p.Topics, ", "), p.Dest, p.Group, p.Guarantee))
	}
	f := s.Files
	t.field("Files", fmt.Sprintf("%d receiving, %d merging, %d published, %d failed", f.Receiving, f.Merging, f.Published, f.Failed))
	t.field("Dead letters", fmt.Sprint(s.DeadLetters))
	t.field("Gaps", fmt.Sprint(s.Gaps))
	if s.Runs.Pending > 0 {
		t.field("Executors", fmt.Sprintf("%d runs pending, %d of them failing", s.Runs.Pending, s.Runs.Failing))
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

	t.section("NODE", "ADDRESS", "STATE")
	for _, n := range s.Nodes {
		t.row(n.ID, n.Address, n.State)
	}
	if len(s.Workers) > 0 {
		t.section("WORKER", "PARTITIONS", "LAG", "STAGED", "TASKS")
	}
	for _, w := range s.Workers {
		t.row(w.ID, fmt.Sprint(len(w.Partitions)), fmt.Sprint(w.Lag), byteSize(w.Bytes).String(), fmt.Sprint(w.Tasks))
	}
	findings := text.StoreFindings(s.Workers)
	if len(findings) > 0 {
		t.section("PROBED BY", "STORE")
	}
	for _, f := range findings {
		t.row(f.Workers, f.Sentence)
	}
	if len(s.Floors) > 0 {
		t.section("FLOOR", "HELD BY")
	}
	for _, f := range s.Floors {
		t.row(showOffset(f.Topic, f.Partition, f.Offset), f.Path)
	}
	printIncidents(t, s)
	return t.Flush()
}

func printIncidents(t table, s api.Status) {
	printRuns(t, few(s.Runs.Failures))
	if len(s.RecentDeadLetters) > 0 {
		t.section("DEAD LETTER", "TIME", "REASON")
	}
	for _, d := range few(s.RecentDeadLetters) {
		t.row(showOffset(d.Topic, d.Partition, d.Offset), showTime(d.Time), d.Reason)
	}
	if len(s.RecentGaps) > 0 {
		t.section("GAP", "TIME", "RECORDS", "REASON")
	}
	for _, g := range few(s.RecentGaps) {
		records := "?"
		if g.Records > 0 {
			records = fmt.Sprint(g.Records)
		}
		t.row(showOffset(g.Topic, g.Partition, g.From), showTime(g.Time), records, g.Reason)
	}
	if len(s.RecentReplacements) > 0 {
		t.section("REPLACED", "TIME", "FROM", "BY")
	}
	for _, r := range few(s.RecentReplacements) {
		t.row(r.Path, showTime(r.Time), r.Replaced, r.Source)
	}
}

// few returns as much of a list as the table shows; --json has more.
func few[T api.Run | api.DeadLetter | api.Gap | api.Replacement](list []T) []T {
	return list[:min(len(list), 5)]
}

func showOffset(topic string, partition int32, offset int64) string {
	return fmt.Sprintf("%s/%d@%d", topic, partition, offset)
}

func showTime(t time.Time) string { return t.Local().Format(time.RFC3339) }
