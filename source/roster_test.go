package source_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"chunkline/source"
	"chunkline/source/chunk"
	"chunkline/source/event"
	"chunkline/source/kafka"
	"chunkline/source/roster"
)

func (r *rig) heartbeat(raw *kgo.Record) (chunk.Heartbeat, bool) {
	if !chunk.IsHeartbeat(kafka.HeadersOf(raw)) {
		return chunk.Heartbeat{}, false
	}
	h, err := chunk.DecodeHeartbeat(raw.Value)
	r.must(err)
	return h, true
}

// join puts a site on the roster, whose id is its group's name in capitals. It is live and caught up, and has read
// the topic from its start, unless change says otherwise.
func (r *answering) join(group string, changes ...func(*roster.Entry)) {
	r.Helper()
	if _, err := kadm.NewClient(r.client).CreateTopic(r.Context(), 1, 1, nil, roster.Topic(topic)); !errors.Is(err, kerr.TopicAlreadyExists) {
		r.must(err)
	}
	e := roster.Entry{Site: idOf(group), Group: group, Topic: topic, Written: time.Now(), CaughtUp: true}
	for _, p := range r.kafka.PartitionInfos(topic) {
		e.Partitions = append(e.Partitions, roster.Partition{Number: p.Partition, Read: p.HighWatermark, End: p.HighWatermark})
	}
	for _, change := range changes {
		change(&e)
	}
	value, err := roster.Encode(e)
	r.must(err)
	r.must(r.client.ProduceSync(r.Context(), &kgo.Record{Topic: roster.Topic(topic), Key: []byte(e.Site), Value: value}).FirstErr())
}

func idOf(group string) string { return string(bytes.Repeat(bytes.ToUpper([]byte(group)), 26)) }

func stopped(e *roster.Entry) { e.Stopped = true }

// missedAll gives a site a gap that has all of the topic so far.
func missedAll(e *roster.Entry) {
	e.Checkpoint = "after-the-gap"
	for i := range e.Partitions {
		if p := &e.Partitions[i]; p.End > 0 {
			p.Gaps = []roster.Gap{{End: p.End}}
		}
	}
}

// sitePublishes is tell for a site that names its id.
func (r *answering) sitePublishes(group string, g chunk.Generation) {
	r.Helper()
	body, err := json.Marshal(event.New(event.TypePublished, group, event.Generation{Path: g.Path, ID: g.ID, Created: g.Created, Site: idOf(group)}))
	r.must(err)
	r.must(r.client.ProduceSync(r.Context(), &kgo.Record{Topic: eventsTopic, Value: body}).FirstErr())
}

// addressed returns the only generation of a path, with those of its records that name sites.
func (r *answering) addressed(path string) []*generation {
	r.Helper()
	generations := r.received()[path]
	if len(generations) != 1 {
		r.Fatalf("%s has %d generations, want one", path, len(generations))
	}
	g := generations[0]
	if g.records = slices.DeleteFunc(g.records, func(rec record) bool { return rec.To == nil }); len(g.records) > 0 {
		g.File = g.records[0].File
	}
	return generations
}

func TestResendIsTheSameGenerationInChunksThatFit(t *testing.T) {
	r := newAnswering(t)
	r.recreateTopic("2000") // which leaves no room for more headers beside a chunk
	r.cfg.Meta = chunk.Metadata{"k": "first"}
	r.join("a")
	data := r.write("f", 5000)
	watcher := r.watchWith(source.WatchConfig{Resends: 1})
	g := r.sent(1)
	r.sitePublishes("a", g)
	r.receipt(1)
	r.must(watcher.stop())

	r.cfg.Meta = chunk.Metadata{"k": "second"}
	r.join("b", missedAll)
	r.join("c")
	watcher = r.watchWith(source.WatchConfig{Resends: 1})
	r.awaitSent(3)
	r.must(watcher.stop())

	all := r.addressed("f")
	asks := slices.DeleteFunc(slices.Clone(all[0].records), func(rec record) bool { return !rec.Asks() })
	if len(asks) != 1 || !slices.Equal(asks[0].To, []string{idOf("c")}) {
		t.Errorf("got the asks %+v, want one for the site that has read the file", asks)
	}
	all[0].records = slices.DeleteFunc(all[0].records, func(rec record) bool { return rec.Asks() })
	resent := r.expect(all, data).records[0]
	if resent.Generation != g || resent.Meta["k"] != "first" || resent.Resend == 0 || !slices.Equal(resent.To, []string{idOf("b")}) {
		t.Errorf("got %+v, want %+v again for b", resent.File, g)
	}
	last := slices.MaxFunc(r.beats, func(a, b chunk.Heartbeat) int { return a.Time.Compare(b.Time) })
	if owed := (chunk.Debt{Site: idOf("b"), Checkpoint: "after-the-gap", Owed: 1}); last.Source != "tester" || last.Interval != 0 || !slices.Contains(last.Sites, owed) {
		t.Errorf("the last heartbeat is %+v, want one that stops and has %+v", last, owed)
	}
}

func TestInterruptedResendIsResumed(t *testing.T) {
	r := newAnswering(t)
	r.cfg.Changed, r.cfg.Memory = true, 1<<20
	r.join("a")
	data := r.write("f", 4<<20)
	sender := r.send(r.dir)
	r.sitePublishes("a", r.sent(1))
	r.must(sender.wait())

	r.join("b", missedAll)
	var requests atomic.Int32
	fault := r.kafka.Fault(kfake.Fault{
		Keys: []kmsg.Key{kmsg.Produce}, Err: kerr.NotEnoughReplicas, Count: -1, When: func(kmsg.Request) bool { return requests.Add(1) > 2 },
	})
	sender = r.send(r.dir)
	r.await("Kafka to refuse", func() bool { return fault.Hits() >= 6 }) // by when the earlier acknowledgements have come
	r.mentions(sender.stop(), "canceled")
	fault.Remove()
	sender = r.send(r.dir)
	r.sitePublishes("b", r.sent(2))
	r.must(sender.wait())

	records, firsts := r.expect(r.addressed("f"), data).records, 0
	for _, rec := range records {
		if rec.Resend != records[0].Resend {
			t.Fatalf("there are the resends %d and %d, want one", records[0].Resend, rec.Resend)
		}
		if rec.Index == 0 {
			firsts++
		}
	}
	if firsts != 1 {
		t.Errorf("the first chunk went again %d times, want once", firsts)
	}
}

func TestNoHeartbeatWhileNoSiteIsOnTheRoster(t *testing.T) {
	r := newAnswering(t)
	r.write("f", 10)
	r.watchUntilPublished(1)
	if r.received(); len(r.beats) > 0 || !r.logged("no site is on the roster") {
		t.Errorf("got the heartbeats %+v, want none, and a warning", r.beats)
	}
}

func TestPlainSendWarnsWhenNoSiteReadsTheTopic(t *testing.T) {
	r := newRig(t)
	r.write("f", 10)
	if r.must(r.send(r.dir).wait()); !r.logged("check --topic") {
		t.Error("there was no warning")
	}
}

func TestSitesKeepTheirFilesInARecreatedTopic(t *testing.T) {
	forEachNewTopic(t, func(r *answering, change func()) {
		data := r.write("f", 10)
		r.cfg.Changed = true
		r.join("a")
		sender := r.send(r.dir)
		g := r.sent(1)
		r.sitePublishes("a", g)
		r.must(sender.wait())

		change()
		r.join("a")
		r.join("b")
		sender = r.send(r.dir)
		r.sitePublishes("b", r.sent(1))
		r.must(sender.wait())
		if again := r.expect(r.received()["f"], data); again.Generation != g || !slices.Equal(again.To, []string{idOf("b")}) {
			t.Errorf("got %+v, want %+v for b alone", again.File, g)
		}
	})
}

func TestWhatKafkaLostGoesOnlyToTheSitesThatLackIt(t *testing.T) {
	r := newAnswering(t)
	r.join("a")
	r.join("b")
	data := r.write("f", 10)
	r.watchWith(source.WatchConfig{Resends: 1})
	r.sitePublishes("a", r.sent(1))
	r.receipt(1)
	r.elect(0)
	r.awaitSent(2)
	if again := r.expect(r.addressed("f"), data); again.Resend == 0 || !slices.Equal(again.To, []string{idOf("b")}) {
		t.Errorf("got %+v, want a resend for b", again.File)
	}
}

func TestSendNamesTheSiteThatIsDown(t *testing.T) {
	r := newAnswering(t)
	r.join("a")
	r.join("b")
	r.join("c", stopped)
	r.write("f", 10)
	r.write("g", 10)
	r.cfg.Changed = true
	sender := r.send(r.dir)
	for _, n := range []int{1, 2} {
		r.sitePublishes("a", r.sent(n))
		r.sitePublishes("b", r.sent(n))
	}
	if r.must(sender.wait()); !r.logged(`site=c id=` + idOf("c") + ` files=2 reason="it was stopped`) {
		t.Error("the run did not name the site")
	}

	var compared atomic.Bool
	r.cfg.WaitFor, r.cfg.OnProgress = []string{source.AllSites}, func(p source.Progress) { compared.Store(p.Done == 20) }
	sender = r.send(r.dir)
	r.await("both files to be compared", compared.Load)
	r.mentions(sender.stop(), "group c lacks 2 of 2 files, which are published elsewhere (it was stopped")
	if sent, _ := r.reported(); len(sent) != 2 {
		t.Errorf("%q were sent, want nothing in the second run", sent)
	}
}

func TestAfterNeedsTheRosterOrNames(t *testing.T) {
	r := newAnswering(t)
	r.join("a")
	r.kafka.Fault(kfake.Fault{Topic: roster.Topic(topic), Err: kerr.TopicAuthorizationFailed, Count: -1})
	r.write("f", 10)
	r.mentions(r.watchWith(source.WatchConfig{After: source.Delete}).wait(), "after: ", "--wait-for", "--operation Read --topic files.sites")

	r.cfg.WaitFor = []string{"a"}
	r.watchWith(source.WatchConfig{After: source.Delete})
	r.sitePublishes("a", r.sent(1))
	r.awaitGone("f")
}

func TestAfterWaitsForASiteThatARecreatedRosterLacks(t *testing.T) {
	r := newAnswering(t)
	r.join("a")
	r.join("b", stopped)
	r.write("f", 10)
	watcher := r.watchWith(source.WatchConfig{After: source.Delete})
	r.sitePublishes("a", r.sent(1))
	r.receipt(1)
	r.must(watcher.stop())

	_, err := kadm.NewClient(r.client).DeleteTopic(r.Context(), roster.Topic(topic))
	r.must(err)
	r.client.PurgeTopicsFromProducing(roster.Topic(topic))
	r.join("a")
	for i, name := range []string{"g", "h"} { // the second start finds a journal that has seen the new roster
		r.write(name, 10)
		watcher = r.watchWith(source.WatchConfig{After: source.Delete})
		g := r.sent(2 + i)
		r.sitePublishes("a", g)
		r.sitePublishes("b", g)
		r.awaitGone(name)
		r.must(watcher.stop())
		if _, err := os.Stat(r.local("f")); err != nil {
			t.Fatalf("the file that b lacks: %v", err)
		}
	}
	if !r.logged("sites forget --force") {
		t.Error("the log does not say how to give the site up")
	}

	r.must(r.client.ProduceSync(r.Context(), &kgo.Record{Topic: roster.Topic(topic), Key: []byte(idOf("b"))}).FirstErr())
	r.watchWith(source.WatchConfig{After: source.Delete})
	r.awaitGone("f")
}

// The sites start after the watcher, and one answers before the watcher has looked for the roster again.
func TestAfterWaitsForSitesThatHaveJustJoined(t *testing.T) {
	r := newAnswering(t)
	r.write("f", 10)
	r.write("g", 10)
	r.watchWith(source.WatchConfig{After: source.Delete})
	first, second := r.sent(1), r.sent(2)
	behind := func(e *roster.Entry) { e.CaughtUp = false }
	r.join("a", behind)
	r.join("b", behind)
	r.sitePublishes("a", first)
	r.sitePublishes("a", second)
	r.sitePublishes("b", second)
	r.awaitGone(second.Path)
	if _, err := os.Stat(r.local(first.Path)); err != nil {
		t.Errorf("the file that b lacks: %v", err)
	}
}
