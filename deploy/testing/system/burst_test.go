package system

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"chunkline/coordinator/api"
	"chunkline/deploy/testing/rig"
	"chunkline/source/event"
)

func TestBurstOfVersionsIsCountedOnce(t *testing.T) {
	t.Parallel()
	t.Run(exactlyOnce, func(t *testing.T) { burst(t, exactlyOnce, 5000) })
	t.Run(atLeastOnce, func(t *testing.T) { burst(t, atLeastOnce, 300) })
	t.Run(atMostOnce, func(t *testing.T) { burst(t, atMostOnce, 300) })
}

// burst sends versions of one record each. A longer one could lie across two
// batches, and then has two events, as the next test shows.
func burst(t *testing.T, guarantee string, versions int) {
	p := start(t, rig.Config{Workers: 2, WorkerFlags: []string{"--guarantee", guarantee}})
	events := p.follow(p.eventsTopic())
	var records []*kgo.Record
	var newest *rig.File
	for i, first := 0, time.Now().UTC(); i < versions; i++ {
		newest = tiny("path")
		newest.Created = first.Add(time.Duration(i))
		records = append(records, newest.All(int32(i%partitions))...)
	}
	p.produce(records)
	p.arrives(newest)
	p.quiet()
	p.told()
	p.awaitAllEvents(events)

	published, superseded := events.about(event.TypePublished, "path"), events.about(event.TypeSuperseded, "path")
	generations := map[string]bool{}
	for _, e := range events.all() {
		generations[e.Data.ID] = true
	}
	if len(events.all()) != versions || len(generations) != versions {
		t.Errorf("got %d events about %d generations, want %d of each", len(events.all()), len(generations), versions)
	}
	metrics, err := p.scrape(p.leader().Server)
	must(t, err)
	for state, want := range map[api.State]int{api.Published: len(published), api.Superseded: len(superseded), "": versions} {
		if got := metrics.sum("chunkline_generations_total", string(state)); got != float64(want) {
			t.Errorf("%v generations are counted as %q, want %d", got, state, want)
		}
	}
}

// The ledger cannot tell a late last chunk from a sender's request for its receipt.
func TestLateLastChunkRepeatsTheEventAndIsCountedOnce(t *testing.T) {
	p := start(t, rig.Config{Workers: 1, WorkerFlags: []string{"--guarantee", atMostOnce}})
	events := p.follow(p.eventsTopic())
	older, newer := small("path"), small("path")
	newer.Created = older.Created.Add(time.Second)
	p.produce(older.Records(0, 0, 1), newer.All(0))
	p.awaitEvents(events, 1, event.TypeSuperseded, "path")

	p.produce(older.Records(0, 2))
	if repeats := p.awaitEvents(events, 2, event.TypeSuperseded, "path"); distinctIDs(repeats) != 1 {
		t.Errorf("got %+v, want one event twice", repeats)
	}
	metrics, err := p.scrape(p.leader().Server)
	must(t, err)
	if got := metrics.sum("chunkline_generations_total", string(api.Superseded)); got != 1 {
		t.Errorf("%v generations are counted as superseded, want 1", got)
	}
}

// awaitAllEvents waits until a follower of the events topic has all that is in it.
func (p *pipeline) awaitAllEvents(l *eventLog) {
	p.t.Helper()
	ends, err := p.Admin.ListEndOffsets(p.ctx, p.eventsTopic())
	must(p.t, errors.Join(err, ends.Error()))
	var written int64
	ends.Each(func(end kadm.ListedOffset) { written += end.Offset })
	p.await("the events to be read", func() error {
		if read := len(l.all()); int64(read) < written {
			return fmt.Errorf("%d of %d are", read, written)
		}
		return nil
	})
}
