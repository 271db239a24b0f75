package admin

import (
	"context"
	"encoding/json"
	"log/slog"
	"maps"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"chunkline/coordinator/api"
	"chunkline/coordinator/api/wire"
	"chunkline/source/event"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestOnlyDeadLettersAreRetriedUnlessKafkaHasDeletedThem(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, "dead"))
	must(t, err)
	defer cluster.Close()
	topic := DeadLetterTopic{Kafka: []kgo.Opt{kgo.SeedBrokers(cluster.ListenAddrs()...)}, Name: "dead", Group: "g", Log: slog.New(slog.DiscardHandler)}
	client, err := kgo.NewClient(topic.Kafka...)
	must(t, err)
	defer client.Close()
	for i, l := range []event.DeadLetter{
		{Group: "g", Offset: 0, Retryable: true}, {Group: "g", Offset: 2, Retryable: true}, {Group: "other", Offset: 3, Retryable: true},
		{Group: "g", Offset: 4, Retryable: true}, {Group: "g", Offset: 4, Retryable: true}, {Group: "g", Offset: 6}, {Group: "g", Offset: 8, Retryable: true},
		{Group: "g", Offset: 0, Retryable: true, Retried: true, Reason: "another"},
	} {
		l.Version, l.Topic = 1, "t"
		value, err := json.Marshal(l)
		must(t, err)
		must(t, client.ProduceSync(ctx, &kgo.Record{Topic: "dead", Value: value, Timestamp: time.Now().Add(time.Duration(i) * time.Second)}).FirstErr())
	}
	wantRetried := func(want string) {
		t.Helper()
		r, err := topic.read(ctx, func(Letter) {})
		must(t, err)
		wanted, err := topic.narrow(ctx, offsets{{topic: "t"}: {0, 9}}, r.completeSince)
		if got := wanted[partition{topic: "t"}].String(); err != nil || got != want {
			t.Errorf("%s are retried (error: %v), want %s", got, err, want)
		}
	}
	wantRetried("0, 2, 4, 8")
	list, err := topic.List(ctx, 2, false)
	if err != nil || list.Total != 5 || len(list.Letters) != 2 || list.Letters[0].Offset != 8 || list.Letters[1].Reason != "another" {
		t.Errorf("the newest two are %+v (error: %v)", list, err)
	}

	var below kadm.Offsets
	below.AddOffset("dead", 0, 2, -1)
	_, err = kadm.NewClient(client).DeleteRecords(ctx, below)
	must(t, err)
	wantRetried("0-4, 8")
}

func TestRequestsCoverEveryOffsetOnce(t *testing.T) {
	var scattered wire.Ranges
	for i := range int64(maxRuns + 5) {
		scattered = append(scattered, 2*i, 2*i+1)
	}
	a, b := partition{topic: "t"}, partition{"t", 1}
	wanted, retryable := offsets{a: scattered, b: {3, 4}}, offsets{a: {0, scattered.End()}, b: {3, 4}}
	asked, covered := offsets{}, offsets{}
	left, uncovered := maps.Clone(wanted), maps.Clone(retryable)
	for r := nextRequest(left, uncovered); len(r.Partitions) > 0; r = nextRequest(left, uncovered) {
		if body, err := json.Marshal(r); err != nil || len(body) > 1<<20 {
			t.Fatalf("a request has %d bytes (error: %v)", len(body), err)
		}
		for _, p := range r.Partitions {
			id := partition{p.Topic, p.Partition}
			asked[id], covered[id] = append(asked[id], api.SetOf(p.Offsets)...), covered[id].Union(api.SetOf(p.Covers))
			if early := covered[id].Intersect(left[id]); len(early) > 0 {
				t.Fatalf("the ledger is told to forget %v before they are retried", early)
			}
		}
	}
	for _, p := range []partition{a, b} {
		if asked[p].Count() != wanted[p].Count() || !asked[p].Valid() || covered[p].String() != retryable[p].String() {
			t.Errorf("%v: asked for %v, and covered %v", p, asked[p], covered[p])
		}
	}
}
