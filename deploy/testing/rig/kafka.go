package rig

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"chunkline/source/chunk"
)

// KafkaClient returns a client for the caller to close. It produces to the pipeline's topic, on
// the partition that each record names, and without compression unless the options say otherwise.
func (p *Pipeline) KafkaClient(options ...kgo.Opt) (*kgo.Client, error) {
	return kgo.NewClient(append([]kgo.Opt{
		kgo.SeedBrokers(p.config.Services.Kafka.Brokers...),
		kgo.MetadataMinAge(100 * time.Millisecond),
		kgo.DefaultProduceTopic(p.Topic),
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ProducerBatchCompression(kgo.NoCompression()),
		kgo.DisableClientMetrics(),
	}, options...)...)
}

// Layout places a topic's replicas.
type Layout struct {
	// Replicas has the brokers' ids for each partition, with the preferred leader first.
	Replicas  [][]int32
	MinInSync int
	Unclean   bool // allows unclean leader elections
}

// CreateTopic makes a topic, and waits until its partitions answer. On three brokers it has
// three replicas, of which two must be in sync.
func (p *Pipeline) CreateTopic(ctx context.Context, name string, partitions int32) error {
	topic := kmsg.CreateTopicsRequestTopic{Topic: name, NumPartitions: partitions, ReplicationFactor: -1}
	if len(p.config.Services.Kafka.Nodes) > 0 {
		topic.ReplicationFactor, topic.Configs = 3, Layout{MinInSync: 2}.configs()
	}
	return p.createTopic(ctx, topic)
}

// PlaceTopic is CreateTopic with a layout.
func (p *Pipeline) PlaceTopic(ctx context.Context, name string, l Layout) error {
	topic := kmsg.CreateTopicsRequestTopic{Topic: name, NumPartitions: -1, ReplicationFactor: -1, Configs: l.configs()}
	for i, replicas := range l.Replicas {
		topic.ReplicaAssignment = append(topic.ReplicaAssignment, kmsg.CreateTopicsRequestTopicReplicaAssignment{Partition: int32(i), Replicas: replicas})
	}
	return p.createTopic(ctx, topic)
}

func (l Layout) configs() []kmsg.CreateTopicsRequestTopicConfig {
	return []kmsg.CreateTopicsRequestTopicConfig{
		{Name: "min.insync.replicas", Value: new(strconv.Itoa(max(1, l.MinInSync)))},
		{Name: "unclean.leader.election.enable", Value: new(strconv.FormatBool(l.Unclean))},
	}
}

func (p *Pipeline) createTopic(ctx context.Context, topic kmsg.CreateTopicsRequestTopic) error {
	name, request := topic.Topic, kmsg.NewPtrCreateTopicsRequest()
	request.Topics = []kmsg.CreateTopicsRequestTopic{topic}
	response, err := request.RequestWith(ctx, p.kafka)
	if err == nil {
		err = kerr.ErrorForCode(response.Topics[0].ErrorCode)
	}
	if err != nil {
		return fmt.Errorf("create topic %s: %w", name, err)
	}
	return p.Await(ctx, "topic "+name, func() error {
		// For a moment the broker may still serve an earlier topic of this name,
		// and a client that has seen that one keeps to it.
		client, err := p.KafkaClient()
		if err != nil {
			return err
		}
		defer client.Close()
		admin := kadm.NewClient(client)
		if topics, err := admin.ListTopics(ctx, name); err != nil || topics[name].ID != response.Topics[0].TopicID {
			return errors.Join(err, errors.New("the broker does not have it yet"))
		}
		ends, err := admin.ListEndOffsets(ctx, name)
		return errors.Join(err, ends.Error())
	})
}

// Record is a chunk as it goes to one partition.
func Record(partition int32, r chunk.Record) *kgo.Record {
	record := &kgo.Record{Partition: partition, Key: r.Key(), Value: r.Value}
	for _, h := range r.Headers() {
		record.Headers = append(record.Headers, kgo.RecordHeader(h))
	}
	return record
}

// Produce returns once Kafka has the records, and sets their offsets.
func (p *Pipeline) Produce(ctx context.Context, records ...*kgo.Record) error {
	// A client of its own, since one that has seen a topic never takes to its successor.
	client, err := p.KafkaClient(kgo.AllowIdempotentProduceCancellation())
	if err != nil {
		return err
	}
	defer client.Close()
	return client.ProduceSync(ctx, records...).FirstErr()
}

// Committed returns the group's offsets, of which a group that Kafka does not know has none.
func (p *Pipeline) Committed(ctx context.Context) (kadm.Offsets, error) {
	offsets, err := p.Admin.FetchOffsets(ctx, p.Group)
	if errors.Is(err, kerr.GroupIDNotFound) {
		return kadm.Offsets{}, nil
	}
	return offsets.Offsets(), errors.Join(err, offsets.Error())
}

// Lag is the number of records that Kafka has and the group has not committed.
func (p *Pipeline) Lag(ctx context.Context) (lag int64, err error) {
	committed, err := p.Committed(ctx)
	if err != nil {
		return 0, err
	}
	starts, err := p.Admin.ListStartOffsets(ctx, p.Topic)
	if err = errors.Join(err, starts.Error()); err != nil {
		return 0, err
	}
	ends, err := p.Admin.ListEndOffsets(ctx, p.Topic)
	if err = errors.Join(err, ends.Error()); err != nil {
		return 0, err
	}
	ends.Each(func(end kadm.ListedOffset) {
		start, _ := starts.Lookup(end.Topic, end.Partition)
		commit, _ := committed.Lookup(end.Topic, end.Partition)
		lag += max(0, end.Offset-max(start.Offset, commit.At))
	})
	return lag, nil
}
