package output

import (
	"cmp"
	"fmt"

	"chunkline/cmd/internal/admin"
)

// DeadLetters lays out dead letters, a row for each path and reason.
func DeadLetters(t Table, list admin.DeadLetters) {
	t.row("TIME", "RECORDS", "SUCH AS", "RETRYABLE", "PATH", "REASON")
	for _, e := range list.Letters {
		retryable := "no"
		if e.Retryable {
			retryable = "yes"
		}
		t.row(localTime(e.Time), fmt.Sprint(e.Records), position(e.Topic, e.Partition, e.Offset), retryable, cmp.Or(e.Path, "-"), e.Reason)
	}
}

// Retried lays out the outcome of a retry of dead letters.
func Retried(t Table, o admin.Retried) {
	t.row(fmt.Sprintf("%s accepted, %d refused again, %d gone from Kafka", Count(o.Accepted, "record"), o.Refused.Records, o.Gone.Records))
	t.section(len(o.Refused.Files), "REFUSED AGAIN", "RECORDS", "REASON")
	for _, e := range o.Refused.Files {
		t.row(cmp.Or(e.Path, "-"), fmt.Sprint(e.Records), e.Reason)
	}
	gone(t, "GONE, SO SEND AGAIN", o.Gone)
	gone(t, "GONE AT AN EARLIER RETRY", o.GoneBefore)
}

func gone(t Table, heading string, m admin.Missed) {
	t.section(len(m.Files), heading, "RECORDS")
	for _, e := range m.Files {
		t.row(cmp.Or(e.Path, "-"), fmt.Sprint(e.Records))
	}
}
