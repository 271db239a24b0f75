package kafka

import (
	"bytes"
	"context"
	"log/slog"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestReplyTopicThatCannotBeWrittenHoldsUpNoOther(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), replyTimeout)
	defer cancel()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, "healthy", "stuck", "forbidden"))
	must(err)
	defer cluster.Close()
	produce := []kmsg.Key{kmsg.Produce}
	stuck := cluster.Fault(kfake.Fault{Keys: produce, Topic: "stuck", Err: kerr.NotEnoughReplicas, Count: -1})
	cluster.Fault(kfake.Fault{Keys: produce, Topic: "forbidden", Err: kerr.TopicAuthorizationFailed, Count: -1})
	brokers := kgo.SeedBrokers(cluster.ListenAddrs()...)
	var log bytes.Buffer
	r, err := newReplier([]kgo.Opt{brokers}, slog.New(slog.NewTextHandler(&log, nil)))
	must(err)
	defer r.close()
	send := func(n int, topics ...string) {
		replies := map[string][]*kgo.Record{}
		for _, topic := range topics {
			for range n {
				replies[topic] = append(replies[topic], &kgo.Record{Topic: topic, Key: []byte("path")})
			}
		}
		must(r.send(ctx, replies))
	}
	receive := func(topic string, want int) {
		reader, err := kgo.NewClient(brokers, kgo.ConsumeTopics(topic))
		must(err)
		defer reader.Close()
		for got := 0; got < want; {
			fetches := reader.PollFetches(ctx)
			must(fetches.Err())
			got += fetches.NumRecords()
		}
	}

	send(1, "stuck", "forbidden", "missing")
	must(stuck.Wait(ctx, 1))
	send(2, "stuck", "healthy")
	send(maxRepliesOfTopic, "stuck")
	receive("healthy", 2)

	stuck.Remove()
	receive("stuck", 3)
	r.jobs.Wait()
	for _, want := range []string{
		`topic=missing count=1 error="UNKNOWN_TOPIC_OR_PARTITION`,
		`topic=forbidden count=1 error="write to topic forbidden: TOPIC_AUTHORIZATION_FAILED`,
		`topic=stuck count=5000 error="too many`,
	} {
		if !strings.Contains(log.String(), want) {
			t.Errorf("%s is not in the log:\n%s", want, &log)
		}
	}
}
