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
	t.Run(exactlyOnce, func(t *testing.T) { burst(t, exactlyOnce, 5000, tiny) })
	t.Run(atLeastOnce, func(t *testing.T) { burst(t, atLeastOnce, 300, small) })
	t.Run(atMostOnce, func(t *testing.T) { burst(t, atMostOnce, 300, small) })
}

func burst(t *testing.T, guarantee string, versions int, newFile func(path string) *rig.File) {
	p := start(t, rig.Config{Workers: 2, WorkerFlags: []string{"--guarantee", guarantee}})
	events := p.follow(p.eventsTopic())
	var records []*kgo.Record
	var newest *rig.File
	for i, first := 0, time.Now().UTC(); i < versions; i++ {
		newest = newFile("path")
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
