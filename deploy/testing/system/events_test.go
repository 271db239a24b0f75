package system

import (
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"chunkline/coordinator/api"
	"chunkline/deploy/testing/rig"
	"chunkline/source/chunk"
	"chunkline/source/event"
)

func TestEventComesOnlyOnceItsObjectCanBeRead(t *testing.T) {
	forBothSizes(t, func(t *testing.T, s size) {
		p := start(t, rig.Config{Workers: 1, ProxyStore: true})
		events, f := p.follow(p.eventsTopic(), p.readable), s.file("file")
		gate := p.hold(s.write, f.Path)
		p.produce(f.All(0))
		p.awaitHeld(gate)
		p.deliver(small("other"))
		p.awaitEvents(events, 1, event.TypePublished, "other")
		if early := events.about(event.TypePublished, f.Path); len(early) > 0 {
			t.Errorf("before the write: %+v", early)
		}

		p.release(gate)
		e := p.awaitEvents(events, 1, event.TypePublished, f.Path)[0]
		if e.Source != "chunkline/"+p.Group || e.Data.ID != f.ID || e.Data.URL != "s3://"+p.Bucket+"/file" ||
			e.Data.CRC64 != chunk.FormatCRC(chunk.Checksum(f.Data)) {
			t.Errorf("the event does not describe the file: %+v", e)
		}
	})
}

func TestEventsOfTheOtherTypesAndRepeats(t *testing.T) {
	p := start(t, rig.Config{Workers: 1})
	events := p.follow(p.eventsTopic())
	older, cancelled := small("path"), small("cancelled")
	p.stage(older.Records(0, 0), cancelled.Records(1, 0))
	newer := small("path")
	newer.Created = older.Created.Add(1)
	p.produce(newer.All(0), []*kgo.Record{rig.Record(1, chunk.Record{File: cancelled.File, Cancel: "it changed"})})

	if e := p.awaitEvents(events, 1, event.TypeSuperseded, "path")[0]; e.Data.ID != older.ID {
		t.Errorf("the wrong generation is superseded: %+v", e)
	}
	if e := p.awaitEvents(events, 1, event.TypeFailed, "cancelled")[0]; e.Data.Resendable || e.Data.Reason != "cancelled by the sender: it changed" {
		t.Errorf("want a final failure with the sender's reason: %+v", e)
	}
	p.awaitEvents(events, 1, event.TypePublished, "path")
	p.caughtUp()

	p.remove(newer)
	p.produce(newer.Records(2, 2))
	if repeats := p.awaitEvents(events, 2, event.TypePublished, "path"); distinctIDs(repeats) != 1 {
		t.Errorf("a resent last chunk gave another id: %+v", repeats)
	}
	p.absent(newer)
	p.run(0, "replay", "path")
	if e := p.awaitEvents(events, 1, event.TypeRestored, "path")[0]; e.Data.ID != newer.ID {
		t.Errorf("the wrong generation is restored: %+v", e)
	}
	p.holds("path", newer.Data)
}

func TestEventsReachReplyTopics(t *testing.T) {
	p := start(t, rig.Config{Workers: 1})
	site := p.eventsTopic() + ".site"
	nowhere, foreign := small("nowhere"), tiny("foreign")
	nowhere.ReplyTo, foreign.ReplyTo = p.eventsTopic()+".missing", p.Topic
	p.deliver(nowhere)
	records := foreign.All(0)
	p.produce(records)
	mentions(t, p.letterFor(records[0]).Reason, "file.reply-to")

	writeFile(t, p.Dir, "own", random(100))
	mentions(t, p.run(2, "send", "--reply-to", "site", "own").Stderr, "--reply-to", site)
	mentions(t, p.run(0, "send", "--wait", "--reply-to", site, "own").Stdout, "published own")
	everyones, sites := p.follow(p.eventsTopic()), p.follow(site)
	p.awaitEvents(everyones, 1, event.TypePublished, "nowhere")
	original := p.awaitEvents(everyones, 1, event.TypePublished, "own")[0]
	p.awaitEvents(sites, 1, event.TypePublished, "own")
	if got := sites.all(); distinctIDs(got) != 1 || got[0].ID != original.ID {
		t.Errorf("the site's topic has %+v, want only a copy of %s", got, original.ID)
	}
}

func TestFanInOfTwentySenders(t *testing.T) {
	p := start(t, rig.Config{Workers: 2})
	content := map[string][]byte{}
	var senders []*rig.Process
	for i := range 20 {
		site, dir := fmt.Sprint("site-", i), t.TempDir()
		for _, name := range []string{"report", "log"} {
			content[site+"/"+name] = random(3000)
			writeFile(t, dir, name, content[site+"/"+name])
		}
		sender, err := p.StartSender(site, "send", "--wait", "--prefix", site, dir)
		must(t, err)
		senders = append(senders, sender)
	}
	for _, sender := range senders {
		must(t, sender.Succeed(p.ctx))
	}
	for path, data := range content {
		p.holds(path, data)
	}
	if s := p.status(); s.Files != (api.Counts{Published: 40}) || s.Replacements != 0 {
		t.Errorf("got %+v and %d replacements, want 40 files and none", s.Files, s.Replacements)
	}

	writeFile(t, p.Dir, "report", []byte("another's"))
	p.run(0, "send", "--wait", "--source", "newcomer", "--prefix", "site-7", "report")
	s := p.status()
	if s.Replacements != 1 || len(s.RecentReplacements) != 1 {
		t.Fatalf("got %d replacements, %+v, want one", s.Replacements, s.RecentReplacements)
	}
	if r := s.RecentReplacements[0]; r.Path != "site-7/report" || r.Source != "newcomer" || r.Replaced != "site-7" {
		t.Errorf("got %+v", r)
	}
	mentions(t, p.run(0, "status").Stdout, "REPLACED", "site-7/report", "newcomer")
	p.awaitMetric(p.leader().Server, "chunkline_replacements_total", "", 1)
}

// beside starts another pipeline on p's topic.
func (p *pipeline) beside(workers int) *pipeline {
	return launch(p.t, patience, brisk(rig.Config{Workers: workers, WorkerFlags: []string{"--topic", p.Topic}}))
}

func TestFanOutToTwoPipelines(t *testing.T) {
	p := start(t, rig.Config{Workers: 1})
	q := p.beside(0)
	events, dir := p.follow(p.eventsTopic()), t.TempDir()
	content := map[string][]byte{"empty": {}, "small": random(100), "chunked": random(3 << 20)}
	for path, data := range content {
		writeFile(t, dir, path, data)
	}
	both, err := p.StartSender("both", "send", "--wait-for", p.Group+","+q.Group, dir)
	must(t, err)
	for path, data := range content {
		p.awaitEvents(events, 1, event.TypePublished, path)
		p.holds(path, data)
	}
	writeFile(t, p.Dir, "either", content["small"])
	p.run(0, "send", "--wait", "either")
	if !both.Running() {
		t.Fatalf("the sender did not wait for the second pipeline\n%s", both.Stdout())
	}

	q.addWorker()
	must(t, both.Succeed(p.ctx))
	for path, data := range content {
		q.holds(path, data)
		if got := distinctIDs(p.awaitEvents(events, 2, event.TypePublished, path)); got != 2 {
			t.Errorf("%q has %d event ids, want one from each pipeline", path, got)
		}
	}
	q.arrivesAt("either", content["small"])
}
