package kafka

import (
	"bytes"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
)

func TestEventsAreCompressedOnlyOnceKafkaHasShownThatItTakesThat(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, "topic"))
	must(err)
	defer cluster.Close()
	compressor, err := newEventCompressor()
	must(err)
	connect := func(option kgo.Opt) *kgo.Client {
		client, err := kgo.NewClient(kgo.SeedBrokers(cluster.ListenAddrs()...), option)
		must(err)
		t.Cleanup(client.Close)
		return client
	}
	worker, sender := connect(kgo.WithCompressor(compressor)), connect(kgo.ProducerBatchCompression(kgo.ZstdCompression()))
	reader := connect(kgo.ConsumeTopics("topic"))
	for i, step := range []struct {
		from *kgo.Client
		size int
		want kgo.CompressionCodecType
	}{
		{worker, minCompressed, kgo.CodecNone},
		{worker, minCompressed, kgo.CodecNone},
		{sender, minCompressed, kgo.CodecZstd},
		{worker, minCompressed / 2, kgo.CodecNone},
		{worker, minCompressed, kgo.CodecGzip},
	} {
		value := bytes.Repeat([]byte("x"), step.size)
		must(step.from.ProduceSync(t.Context(), &kgo.Record{Topic: "topic", Value: value}).FirstErr())
		fetches := reader.PollFetches(t.Context())
		must(fetches.Err())
		compressor.polled(fetches)
		if r := fetches.Records()[0]; r.Attrs.CompressionType() != uint8(step.want) || !bytes.Equal(r.Value, value) {
			t.Errorf("record %d has codec %d and %d bytes, want %d and %d", i, r.Attrs.CompressionType(), len(r.Value), step.want, step.size)
		}
	}
}
