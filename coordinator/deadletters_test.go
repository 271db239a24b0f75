package coordinator

import (
	"strings"
	"testing"

	"chunkline/coordinator/api"
	"chunkline/coordinator/api/wire"
)

func TestRetentionIsWarnedOfUntilRecordsAreDeliveredOrGone(t *testing.T) {
	records := api.ShowRanges(wire.Ranges{10, 20})
	for name, c := range map[string]struct {
		partition api.DeadLetterPartition
		want      string
	}{
		"refused":          {api.DeadLetterPartition{Retryable: records}, "records of"},
		"refused long ago": {api.DeadLetterPartition{Retryable: records, NearRetention: 11}, "Kafka will soon delete"},
		"queued":           {api.DeadLetterPartition{Queued: records}, ""},
		"queued too long":  {api.DeadLetterPartition{Queued: records, NearRetention: 11}, "Kafka will soon delete"},
		"deleted":          {api.DeadLetterPartition{Retryable: records, LogStart: 20, NearRetention: 30}, ""},
	} {
		got := strings.Join(deadLetterWarnings(api.DeadLetters{Partitions: []api.DeadLetterPartition{c.partition}}), "\n")
		if !strings.HasPrefix(got, c.want) || (got == "") != (c.want == "") {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
