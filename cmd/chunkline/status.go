package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"chunkline/coordinator/api"
)

// shownInStatus is how many of the latest dead letters and gaps the table has.
const shownInStatus = 5

type statusCmd struct{ queryFlags }

func (c *statusCmd) Run(ctx context.Context, terminal *console) error {
	client, err := c.client()
	if err != nil {
		return err
	}
	status, err := client.Status(ctx)
	if err != nil {
		return err
	}
	if c.JSON {
		err = printJSON(terminal.stdout, status)
	} else {
		err = printStatus(terminal.stdout, status)
	}
	if err == nil && status.Leader == "" {
		return errors.New("the coordinators have no leader, so this status may be out of date")
	}
	return err
}

func printStatus(w io.Writer, s api.Status) error {
	t := newTable(w)
	t.field("Leader", cmp.Or(s.Leader, "none"))
	if p := s.Pipeline; p != nil {
		t.field("Pipeline", fmt.Sprintf("%s to %s, as group %s", strings.Join(p.Topics, ", "), p.Dest, p.Group))
	}
	f := s.Files
	t.field("Files", fmt.Sprintf("%d receiving, %d merging, %d published, %d failed", f.Receiving, f.Merging, f.Published, f.Failed))
	t.field("Dead letters", fmt.Sprint(s.DeadLetters))
	t.field("Gaps", fmt.Sprint(s.Gaps))
	for _, problem := range s.Problems {
		t.field("Problem", problem)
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
	if len(s.RecentDeadLetters) > 0 {
		t.section("DEAD LETTER", "TIME", "REASON")
	}
	for _, d := range s.RecentDeadLetters[:min(len(s.RecentDeadLetters), shownInStatus)] {
		t.row(fmt.Sprintf("%s/%d@%d", d.Topic, d.Partition, d.Offset), showTime(d.Time), d.Reason)
	}
	if len(s.RecentGaps) > 0 {
		t.section("GAP", "TIME", "RECORDS", "REASON")
	}
	for _, g := range s.RecentGaps[:min(len(s.RecentGaps), shownInStatus)] {
		records := "?"
		if g.Records > 0 {
			records = fmt.Sprint(g.Records)
		}
		t.row(fmt.Sprintf("%s/%d@%d", g.Topic, g.Partition, g.From), showTime(g.Time), records, g.Reason)
	}
	return t.Flush()
}

func showTime(t time.Time) string { return t.Local().Format(time.RFC3339) }
