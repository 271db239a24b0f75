package coordinator

import (
	"fmt"
	"net/http"

	"chunkline/coordinator/api"
	"chunkline/coordinator/api/wire"
	"chunkline/coordinator/internal/ledger"
)

func (c *coordinator) deadLetters(r *http.Request) (list api.DeadLetters, _ error) {
	t, err := c.verifiedTerm(r.Context())
	if err == nil {
		c.replica.with(func(l *ledger.Ledger) { list = t.leader.DeadLetters(l) })
	}
	return list, err
}

func (c *coordinator) retryDeadLetters(r *http.Request, request api.RetryRequest) (api.DeadLetters, error) {
	op := &wire.Retry{}
	for _, p := range request.Partitions {
		op.Partitions = append(op.Partitions, &wire.Retry_Partition{Topic: p.Topic, Number: p.Partition, Offsets: api.SetOf(p.Offsets), Covers: api.SetOf(p.Covers)})
	}
	if _, err := c.commitAdminOp(r.Context(), "", &wire.Op{Kind: &wire.Op_Retry{Retry: op}}); err != nil {
		return api.DeadLetters{}, err
	}
	return c.deadLetters(r)
}

// deadLetterWarnings warns for as long as Kafka has records that a key or a trust entry would let through.
func deadLetterWarnings(list api.DeadLetters) []string {
	var waiting, expiring []string
	for _, p := range list.Partitions {
		name := fmt.Sprintf("%s/%d", p.Topic, p.Partition)
		retryable := api.SetOf(p.Retryable).Without(0, p.LogStart)
		switch undelivered := retryable.Union(api.SetOf(p.Queued).Without(0, p.LogStart)); { // a retry may be stuck
		case len(undelivered) > 0 && undelivered[0] < p.NearRetention:
			expiring = append(expiring, name)
		case len(retryable) > 0:
			waiting = append(waiting, name)
		}
	}
	const advice = "see chunkline dead-letters list, add what is missing, and run chunkline dead-letters retry"
	var found []string
	if len(expiring) > 0 {
		found = append(found, fmt.Sprintf("Kafka will soon delete records of %s that were refused for want of a key or a trust entry: raise the topic's retention, or %s",
			enumerate("partition", expiring), advice))
	}
	if len(waiting) > 0 {
		found = append(found, fmt.Sprintf("records of %s were refused for want of a key or a trust entry: %s", enumerate("partition", waiting), advice))
	}
	return found
}
