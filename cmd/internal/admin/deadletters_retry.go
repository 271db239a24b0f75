package admin

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"chunkline/coordinator/api"
	"chunkline/coordinator/api/wire"
	"chunkline/source/retry"
)

const (
	// maxRuns keeps a request within the coordinator's limit.
	maxRuns = 20_000
	// maxNamed bounds the files that a retry names.
	maxNamed = 1000
)

// Retried is what became of the records that were retried.
type Retried struct {
	// Accepted is the number of records that passed, and are on their way to the destination.
	Accepted int64 `json:"accepted"`
	// Refused were refused again, and Gone have been deleted by Kafka.
	Refused Missed `json:"refused"`
	Gone    Missed `json:"gone"`
	// GoneBefore were found to be gone by an earlier retry, whose command may not have waited for that.
	GoneBefore Missed `json:"gone_before"`
}

// Missed is records that were not delivered.
type Missed struct {
	Records int64 `json:"records"`
	// Files has one of their dead letters for each path and reason, as far as the dead-letter topic still has them.
	Files []DeadLetterEntry `json:"files"`
}

// Retry has the workers read the group's retryable dead letters again, and waits until they have.
func (t DeadLetterTopic) Retry(ctx context.Context, client *api.Client) (o Retried, _ error) {
	// The ledger is asked first. It hears of a letter only after Kafka has it, so none is missed.
	state, err := client.DeadLetters(ctx)
	resumed := queued(state) > 0
	if err == nil {
		state, err = t.awaitRetries(ctx, client, state)
	}
	if err != nil {
		return o, err
	}
	retryable, refused, gone, goneBefore := offsets{}, offsets{}, offsets{}, offsets{}
	for _, p := range state.Partitions {
		id := partition{p.Topic, p.Partition}
		retryable[id], goneBefore[id] = api.SetOf(p.Retryable), api.SetOf(p.Gone)
	}
	if resumed { // nobody has heard that retry's outcome yet
		gone, goneBefore = goneBefore, nil
	}
	before, err := t.read(ctx, func(Letter) {})
	if err != nil {
		return o, err
	}
	wanted, err := t.narrow(ctx, retryable, before.completeSince)
	if err != nil {
		return o, err
	}
	for request := nextRequest(wanted, retryable); len(request.Partitions) > 0; request = nextRequest(wanted, retryable) {
		if state, err = client.RetryDeadLetters(ctx, request); err == nil {
			state, err = t.awaitRetries(ctx, client, state)
		}
		if err != nil {
			return o, err
		}
		for _, p := range state.Partitions {
			if i := slices.IndexFunc(request.Partitions, func(r api.RetryPartition) bool { return r.Topic == p.Topic && r.Partition == p.Partition }); i >= 0 {
				id, asked := partition{p.Topic, p.Partition}, api.SetOf(request.Partitions[i].Offsets)
				refused[id], gone[id] = refused[id].Union(asked.Intersect(api.SetOf(p.Refused))), gone[id].Union(asked.Intersect(api.SetOf(p.Gone)))
				o.Accepted += asked.Minus(refused[id]).Minus(gone[id]).Count()
			}
		}
	}
	if o.Refused, err = t.name(ctx, refused, before); err == nil {
		o.Gone, err = t.name(ctx, gone, reading{})
	}
	if err == nil {
		o.GoneBefore, err = t.name(ctx, goneBefore, reading{})
	}
	return o, err
}

// narrow leaves out the records that only lie between dead letters. Where Kafka may have
// deleted letters there is no telling, and reading too much is better than too little.
func (t DeadLetterTopic) narrow(ctx context.Context, retryable offsets, completeSince time.Time) (offsets, error) {
	wanted, completeFrom := offsets{}, map[partition]int64{}
	_, err := t.read(ctx, func(l Letter) {
		if p := l.partition(); l.Retryable && retryable[p].Has(l.Offset) {
			wanted.add(l)
			// Only first letters are written in the order of their records.
			if from, known := completeFrom[p]; !l.Retried && l.Time.After(completeSince) && (!known || l.Offset < from) {
				completeFrom[p] = l.Offset
			}
		}
	})
	for p, all := range retryable {
		from, known := completeFrom[p]
		if !known {
			from = math.MaxInt64
		}
		wanted[p] = wanted[p].Union(slices.Clone(all).Without(from, math.MaxInt64))
	}
	return wanted, err
}

// nextRequest moves a share of each partition's wanted offsets into a request. Partitions
// go side by side, since a file's chunks lie in all of them.
func nextRequest(wanted, retryable offsets) (request api.RetryRequest) {
	for p, set := range wanted {
		if len(set) == 0 {
			continue
		}
		page, covers := set.Head(max(1, maxRuns/len(wanted))), retryable[p]
		if wanted[p] = set.Minus(page); len(wanted[p]) > 0 {
			covers = covers.Intersect(wire.Ranges{0, wanted[p][0]})
		}
		retryable[p] = retryable[p].Minus(covers)
		request.Partitions = append(request.Partitions, api.RetryPartition{Topic: p.topic, Partition: p.number, Offsets: api.ShowRanges(page), Covers: api.ShowRanges(covers)})
	}
	return request
}

var errQueued = errors.New("records are still queued")

// awaitRetries returns once nothing is queued, given the latest state. It waits out an election.
func (t DeadLetterTopic) awaitRetries(ctx context.Context, client *api.Client, state api.DeadLetters) (api.DeadLetters, error) {
	if queued(state) == 0 {
		return state, nil
	}
	logged := time.Now()
	err := retry.Policy{Initial: 100 * time.Millisecond, Max: time.Second}.Do(ctx, func() error {
		now, err := client.DeadLetters(ctx)
		if err == nil {
			if state = now; queued(state) > 0 {
				err = errQueued
			}
		}
		if err != nil && time.Since(logged) > 5*time.Second {
			logged = time.Now()
			status, _ := client.Status(ctx) // if this fails, err says why
			t.Log.Info("waiting for the workers", "records", queued(state), "reason", err, "problems", status.Problems)
		}
		return err
	})
	if err != nil {
		err = fmt.Errorf("stopped waiting; the workers go on with the %d records that are queued: %w", queued(state), err)
	}
	return state, err
}

func queued(state api.DeadLetters) (records int64) {
	for _, p := range state.Partitions {
		records += api.SetOf(p.Queued).Count()
	}
	return records
}

// name finds the files of a set of records, by the first letter of each that was written after an earlier reading.
func (t DeadLetterTopic) name(ctx context.Context, records offsets, after reading) (m Missed, err error) {
	m.Records = records.count()
	c := newCollector(maxNamed, true)
	if m.Records > 0 {
		_, err = t.read(ctx, func(l Letter) {
			if p := l.partition(); records[p].Has(l.Offset) && after.precedes(l) && !c.records[p].Has(l.Offset) {
				c.add(l)
			}
		})
	}
	if m.Files = c.list().Letters; c.cut {
		t.Log.Warn("only the newest files are named; chunkline dead-letters list --limit 0 lists all dead letters", "named", len(m.Files))
	}
	return m, err
}
