package source_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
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
)

const eventsTopic = topic + ".events"

// answering is a rig in which the test plays the pipelines. Their events keep their order.
type answering struct {
	*rig
	client   *kgo.Client
	receipts []source.Result
}

func newAnswering(t *testing.T) *answering {
	r := &answering{rig: newRig(t, kfake.SeedTopics(1, eventsTopic))}
	r.connect()
	r.cfg.OnReceipt = func(result source.Result) {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.receipts = append(r.receipts, result)
	}
	return r
}

func (r *answering) connect() {
	var err error
	r.client, err = kgo.NewClient(kgo.SeedBrokers(r.kafka.ListenAddrs()...), kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.MetadataMinAge(10*time.Millisecond))
	r.must(err)
	r.Cleanup(r.client.Close)
}

// sent returns the generation of the nth file that was reported as sent, from 1.
func (r *answering) sent(n int) chunk.Generation {
	r.Helper()
	r.awaitSent(n)
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(r.results), func(result source.Result) bool { return result.Err != nil })[n-1].Generation
}

func (r *answering) receipt(n int) (result source.Result) {
	r.Helper()
	r.await(fmt.Sprint("receipt ", n), func() bool {
		r.mu.Lock()
		defer r.mu.Unlock()
		if len(r.receipts) >= n {
			result = r.receipts[n-1]
		}
		return len(r.receipts) >= n
	})
	return result
}

func (r *answering) tell(partition int32, kind event.Type, group string, g chunk.Generation) {
	r.Helper()
	data := event.Generation{Path: g.Path, ID: g.ID, Created: g.Created, Updated: time.Now()}
	if kind == event.TypeFailed {
		data.State, data.Reason, data.Resendable = event.Failed, "expired", true
	}
	if kind == event.TypeSuperseded {
		data.State, data.Reason = event.Superseded, "edge-2 sent a newer one"
	}
	if kind == event.TypeSkipped {
		data.State, data.Reason = event.Skipped, "excluded"
	}
	r.produceEvent(partition, event.New(kind, group, data))
}

// tellKept says that a generation has gone straight to a kept name.
func (r *answering) tellKept(g chunk.Generation, name string) {
	r.produceEvent(0, event.New(event.TypeSuperseded, "a", event.Generation{Path: g.Path, ID: g.ID, Created: g.Created, State: event.Superseded, Kept: name}))
}

func (r *answering) produceEvent(partition int32, ev event.Event) {
	r.Helper()
	body, err := json.Marshal(ev)
	r.must(err)
	r.must(r.client.ProduceSync(r.Context(), &kgo.Record{Topic: eventsTopic, Partition: partition, Value: body}).FirstErr())
}

func (r *answering) watchWith(cfg source.WatchConfig) job {
	cfg.Config, cfg.MinAge = r.cfg, quiet
	return r.start(func(ctx context.Context) error { return source.Watch(ctx, cfg, r.dir) })
}

func (r *answering) exists(name string) bool {
	_, err := os.Lstat(r.local(name))
	return err == nil
}

func (r *answering) awaitGone(name string) {
	r.Helper()
	r.await(name+" to go", func() bool { return !r.exists(name) })
}

func TestRecordThatIsNoEventIsLoggedAndPassedOver(t *testing.T) {
	r := newAnswering(t)
	r.cfg.Wait = true
	r.write("f", 10)
	sender := r.send(r.dir)
	g := r.sent(1)
	r.must(r.client.ProduceSync(r.Context(), &kgo.Record{Topic: eventsTopic, Value: []byte("junk")}).FirstErr())
	r.tell(0, event.TypePublished, "a", g)
	r.must(sender.wait())
	if !r.logged("ignoring a record that is not an event") {
		t.Errorf("the log is:\n%s", &r.log)
	}
}

func TestWaitCountsOnlyItsGenerationsAndGroups(t *testing.T) {
	r := newAnswering(t)
	r.cfg.Wait, r.cfg.WaitFor = true, []string{"a", "b"}
	r.write("1", 10)
	r.write("2", 10)
	sender := r.send(r.dir)
	good, bad := r.sent(1), r.sent(2)
	other := bad
	other.ID = "other"
	r.must(r.client.ProduceSync(r.Context(), &kgo.Record{Topic: eventsTopic, Value: []byte("no event")}).FirstErr())
	r.tell(0, event.TypeFailed, "c", good)
	r.tell(0, event.TypePublished, "a", good)
	r.tell(0, event.TypeRestored, "b", good)
	for _, group := range []string{"a", "a", "c"} {
		r.tell(0, event.TypePublished, group, bad)
	}
	r.tell(0, event.TypePublished, "b", other)
	r.tell(0, event.TypeFailed, "b", bad)

	r.mentions(sender.wait(), "group b lacks 1 of 2 files")
	r.must(r.receipt(1).Err)
	r.mentions(r.receipt(2).Err, "failed in group b: expired")
}

func TestWaitFollowsAddedPartitions(t *testing.T) {
	r := newAnswering(t)
	r.cfg.Wait = true
	r.write("f", 10)
	sender := r.send(r.dir)
	g := r.sent(1)
	_, err := kadm.NewClient(r.client).CreatePartitions(r.Context(), 1, eventsTopic)
	r.must(err)
	r.tell(1, event.TypePublished, "a", g)
	r.must(sender.wait())
}

func TestTimeoutNamesEveryFile(t *testing.T) {
	r := newRig(t) // which has no topic for events
	r.cfg.Wait, r.cfg.Timeout = true, 100*time.Millisecond
	r.write("a", 10)
	r.write("b", 10)
	r.mentions(r.send(r.dir).wait(), "2 of 2 files not published: timed out after 100ms")
	_, failed := r.reported()
	r.equal("failed", failed, "a", "b")
}

func TestReceiptsThatMayNotBeRead(t *testing.T) {
	r := newAnswering(t)
	r.kafka.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Fetch}, Err: kerr.TopicAuthorizationFailed, Count: -1})
	r.cfg.Wait = true
	r.write("f", 10)
	r.mentions(r.send(r.dir).wait(), eventsTopic, "TOPIC_AUTHORIZATION_FAILED")

	r.cfg.PrepareTopic = func(context.Context, string) error { return errors.New("may not be created") }
	r.mentions(r.watchWith(source.WatchConfig{After: source.Delete}).wait(), "may not be created")
	r.watchWith(source.WatchConfig{Resends: 1})
	r.await("the watcher to do without", func() bool { return r.logged("without receipts") && r.logged("watching") })
}

func TestWatchResendsABoundedNumberOfTimes(t *testing.T) {
	r := newAnswering(t)
	data, cfg := r.write("f", 10), source.WatchConfig{After: source.Delete, Resends: 2}
	watcher := r.watchWith(cfg)
	r.tell(0, event.TypeFailed, "a", r.sent(1))
	r.tell(0, event.TypeFailed, "a", r.sent(1)) // a repeat costs no resend
	r.sent(2)
	r.must(watcher.stop())

	r.watchWith(cfg)
	r.tell(0, event.TypeFailed, "a", r.sent(3))
	last := r.sent(4)
	r.tell(0, event.TypePublished, "a", r.sent(1))
	r.tell(0, event.TypeFailed, "a", last)
	r.mentions(r.receipt(1).Err, "expired")
	r.expect(r.received()["f"], data, data, data)
	if !r.exists("f") {
		t.Fatal("the file went on the receipt of an earlier generation")
	}
	r.tell(0, event.TypePublished, "a", last)
	r.awaitGone("f")
}

func TestRestartedWatchAsksWithTheLastChunk(t *testing.T) {
	r := newAnswering(t)
	r.cfg.ChunkSize, r.cfg.WaitFor = 1000, []string{"a", "b"}
	data := r.write("f", 2500)
	watcher := r.watchWith(source.WatchConfig{After: source.Delete})
	r.tell(0, event.TypePublished, "a", r.sent(1))
	r.tell(0, event.TypeFailed, "b", r.sent(1))
	r.receipt(1)
	r.must(watcher.stop())

	r.watchWith(source.WatchConfig{After: source.Delete})
	r.sent(2)
	var indexes []int64
	for _, record := range r.expect(r.received()["f"], data).records {
		if indexes = append(indexes, record.Index); record.Last && record.FileCRC != chunk.Checksum(data) {
			t.Error("a last chunk has the wrong checksum")
		}
	}
	if !slices.Equal(indexes, []int64{0, 1, 2, 2}) {
		t.Errorf("got chunks %d, want only the last one twice", indexes)
	}
	r.tell(0, event.TypePublished, "b", r.sent(1))
	r.awaitGone("f")
}

func TestWatchAsksAgainOnANewEventsTopic(t *testing.T) {
	r := newAnswering(t)
	r.write("f", 10)
	r.watchWith(source.WatchConfig{After: source.Delete})
	first, admin := r.sent(1), kadm.NewClient(r.client)
	_, err := admin.DeleteTopic(r.Context(), eventsTopic)
	r.must(err)
	_, err = admin.CreateTopic(r.Context(), 1, 1, nil, eventsTopic)
	r.must(err)
	r.tell(0, event.TypePublished, "a", r.sent(2))
	if r.awaitGone("f"); r.sent(2).ID != first.ID {
		t.Error("asking began a new generation")
	}
}

func TestWatchFinishesADisposalAfterACrash(t *testing.T) {
	r := newAnswering(t)
	r.write("f", 10)
	watcher := r.watchWith(source.WatchConfig{Resends: 1})
	r.tell(0, event.TypePublished, "a", r.sent(1))
	r.receipt(1)
	r.must(watcher.stop())

	held := ".chunkline-" + r.sent(1).ID
	r.must(os.Rename(r.local("f"), r.local(held)))
	r.write("f", 20)
	r.watchWith(source.WatchConfig{After: source.Move, MoveTo: r.local("done")})
	r.sent(2)
	if r.exists(held) || !r.exists("done/f") || !r.exists("f") {
		t.Error("want the held file moved, and its successor left")
	}
}

func TestBadSettingsForAfter(t *testing.T) {
	r := newAnswering(t)
	for want, cfg := range map[string]source.WatchConfig{
		"move-to: is required":              {After: source.Move},
		"move-to: is only for":              {After: source.Delete, MoveTo: r.local("done")},
		"move-to: is the watched directory": {After: source.Move, MoveTo: r.dir},
		"or holds it":                       {After: source.Move, MoveTo: r.local("..")},
		"resends: is negative":              {Resends: -1},
		"not keep, move or delete":          {After: "shred"},
	} {
		r.mentions(r.watchWith(cfg).wait(), want)
	}
}

func TestSupersededFileIsReportedWithTheEventsReason(t *testing.T) {
	for name, start := range map[string]func(*answering) job{
		"send":  func(r *answering) job { r.cfg.Wait = true; return r.sendAll() },
		"watch": func(r *answering) job { return r.watchWith(source.WatchConfig{Resends: 1}) },
	} {
		t.Run(name, func(t *testing.T) {
			r := newAnswering(t)
			r.write("f", 10)
			start(r)
			r.tell(0, event.TypeSuperseded, "a", r.sent(1))
			r.mentions(r.receipt(1).Err, "superseded in group a: edge-2 sent a newer one")
		})
	}
}
