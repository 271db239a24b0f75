package system

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"chunkline/coordinator/api"
	"chunkline/deploy/testing/rig"
	"chunkline/source/chunk"
	"chunkline/source/event"
)

// addressed returns the same generation as a resend, or with the number 0 as a request for a receipt.
func addressed(f *rig.File, site string, resend int64) *rig.File {
	again := *f
	again.To, again.Resend = []string{site}, resend
	return &again
}

func (p *pipeline) siteID() string {
	p.t.Helper()
	return p.awaitStatus("the site to have an id", func(s api.Status) bool { return s.Site != "" }).Site
}

// beatAs produces the heartbeat of a sender that announces the next one in a second.
func (p *pipeline) beatAs(source string) {
	p.t.Helper()
	key, headers, value, err := (&chunk.Heartbeat{Source: source, ID: "j", Time: time.Now(), Interval: 1, Backlog: 17}).Encode()
	must(p.t, err)
	r := &kgo.Record{Key: key, Value: value}
	for _, h := range headers {
		r.Headers = append(r.Headers, kgo.RecordHeader(h))
	}
	p.produce([]*kgo.Record{r})
}

func TestAResendBeginsAFileAfreshOnlyAtTheSiteThatItNames(t *testing.T) {
	p := start(t, rig.Config{Workers: 1})
	events, site := p.follow(p.eventsTopic()), p.siteID()
	f, foreign, unknown := large("cancelled"), small("foreign"), small("unknown")
	p.stage(stripe(f, 0), []*kgo.Record{rig.Record(0, chunk.Record{File: f.File, Cancel: "it changed"})})
	p.fails(f, "cancelled")
	damaged := addressed(foreign, "elsewhere", 1).All(1)
	damaged[0].Value = []byte("no dead letter")
	p.stage(addressed(f, "elsewhere", 1).All(0), damaged)
	if s := p.status(); s.Files != (api.Counts{Failed: 1}) || s.DeadLetters != 0 {
		t.Fatalf("records for another site have left %+v and %d dead letters", s.Files, s.DeadLetters)
	}

	// The resend has another chunk size, and the first attempt's records come again among its own.
	resent := addressed(f, site, 2)
	resent.ChunkSize /= 2
	records := resent.All(0)
	p.produce(records[:1], stripe(f, 0), records[1:])
	p.arrives(resent)
	if e := p.awaitEvents(events, 1, event.TypePublished, f.Path)[0]; e.Data.Site != site || e.Data.Resend != 2 {
		t.Errorf("the event is %+v", e.Data)
	}

	p.remove(f)
	p.stage(addressed(f, site, 3).All(0), addressed(unknown, site, 0).Records(1, unknown.Count()-1))
	if e := p.awaitEvents(events, 1, event.TypeFailed, unknown.Path)[0]; !e.Data.Resendable {
		t.Errorf("the answer for a file that never came is %+v", e.Data)
	}
	p.quiet()
	p.absent(f, foreign, unknown)
}

func TestANewSiteHoldsTheMarkerOfAFolderThatRetentionHasCut(t *testing.T) {
	p := start(t, rig.Config{})
	lost, marker := small("run/lost"), rig.NewFile("run/_DONE", []byte("done"), 1000)
	p.produce(lost.All(0))
	p.deleteRecords(0, int64(lost.Count()))
	last := func(f *rig.File, folder *chunk.Folder) []*kgo.Record {
		c := f.Chunk(0)
		c.After, c.Folder = &chunk.Position{Topic: p.Topic, Offsets: []int64{int64(lost.Count())}}, folder
		return []*kgo.Record{rig.Record(0, c)}
	}
	worker := p.addWorker()
	p.awaitProblem("files may be missing")
	p.awaitOutput(worker.Process, 1, "records were lost from Kafka")
	p.produce(last(marker, nil)) // as an older sender makes it
	s := p.awaitStatus("the marker to be held", func(s api.Status) bool { return len(s.HeldMarkers) == 1 && s.HeldMarkers[0].Failed })
	mentions(t, p.run(0, "status").Stdout, "1, of which 1 open")
	p.awaitMetric(p.leader().Server, "chunkline_open_gaps", "", 1)

	mentions(t, p.run(0, "acknowledge", "gaps").Stdout, "acknowledged")
	p.healthy()
	p.absent(marker)
	p.deliver(addressed(lost, s.Site, 1))
	p.produce(last(addressed(marker, s.Site, 1), &chunk.Folder{Complete: []string{s.Site}}))
	p.arrives(marker)
}

func TestRecordsNearRetentionBySizeAreCounted(t *testing.T) {
	const limit = "10000"
	p := start(t, rig.Config{WorkerFlags: []string{"--guarantee", "at-least-once"}})
	altered, err := p.Admin.AlterTopicConfigs(p.ctx, []kadm.AlterConfig{{Name: "retention.bytes", Value: new(limit)}}, p.Topic)
	must(t, errors.Join(err, altered[0].Err))
	p.await("the topic's new retention", func() error {
		configs, err := p.Admin.DescribeTopicConfigs(p.ctx, p.Topic)
		if err == nil && !slices.ContainsFunc(configs[0].Configs, func(c kadm.Config) bool { return c.Key == "retention.bytes" && c.MaybeValue() == limit }) {
			return errors.New("not yet")
		}
		return err
	})
	// The file is unfinished, so its records stay uncommitted. Two of them fit in 80% of the limit, and the third does not.
	p.produce(rig.NewFile("partial", random(12000), 2900).Records(0, 0, 1, 2))
	p.awaitMetric(p.addWorker().Server, "chunkline_worker_records_near_retention", "", 1)
}
