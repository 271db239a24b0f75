package kafka

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Topic is a topic as one broker saw it at one moment.
type Topic struct {
	Name string
	ID   [16]byte // all zeros before Kafka 2.8
	Err  error    // why the broker did not describe it
	// Cluster is the Kafka cluster's id, or empty if the broker does not tell.
	Cluster string
	// Partitions are in the order of their numbers.
	Partitions []Partition
	// MinInSync is min.insync.replicas. It is read only while a replica is out of
	// sync, and is 0 otherwise or if it may not be read.
	MinInSync int
}

// Partition is the state of a partition's replicas.
type Partition struct {
	Leader           int32 // -1 if there is none
	LeaderEpoch      int32 // -1 if the broker does not tell
	Replicas, InSync int
	LeaderAddress    string // empty if there is no leader
}

// Describe fetches the topics' metadata from a broker, since the client's cache may be minutes old. The topics are
// in the order of names.
func Describe(ctx context.Context, client *kgo.Client, names ...string) (topics []Topic, brokers int, err error) {
	request := kmsg.NewPtrMetadataRequest()
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		request.Topics = append(request.Topics, kmsg.MetadataRequestTopic{Topic: &name})
	}
	response, err := request.RequestWith(ctx, client)
	if err != nil {
		return nil, 0, err
	}
	for _, name := range names {
		i := slices.IndexFunc(response.Topics, func(t kmsg.MetadataResponseTopic) bool { return t.Topic != nil && *t.Topic == name })
		if i < 0 {
			return nil, 0, fmt.Errorf("the broker did not describe topic %q", name)
		}
		t := topicOf(name, response.Topics[i], response.Brokers)
		if response.ClusterID != nil {
			t.Cluster = *response.ClusterID
		}
		if t.Degraded() {
			n, _ := TopicSetting(ctx, client, name, "min.insync.replicas") // 0 says that it is not known
			t.MinInSync = int(n)
		}
		topics = append(topics, t)
	}
	return topics, len(response.Brokers), nil
}

// DescribeOne is Describe for one topic, whose own error is returned too.
func DescribeOne(ctx context.Context, client *kgo.Client, name string) (Topic, error) {
	topics, _, err := Describe(ctx, client, name)
	if err != nil {
		return Topic{}, err
	}
	return topics[0], topics[0].Err
}

func topicOf(name string, described kmsg.MetadataResponseTopic, brokers []kmsg.MetadataResponseBroker) Topic {
	t := Topic{Name: name, ID: described.TopicID, Err: kerr.ErrorForCode(described.ErrorCode)}
	slices.SortFunc(described.Partitions, func(a, b kmsg.MetadataResponseTopicPartition) int { return cmp.Compare(a.Partition, b.Partition) })
	for _, p := range described.Partitions {
		var address string
		if i := slices.IndexFunc(brokers, func(b kmsg.MetadataResponseBroker) bool { return b.NodeID == p.Leader }); i >= 0 {
			address = net.JoinHostPort(brokers[i].Host, strconv.Itoa(int(brokers[i].Port)))
		}
		t.Partitions = append(t.Partitions, Partition{p.Leader, p.LeaderEpoch, len(p.Replicas), len(p.ISR), address})
	}
	if t.Err == nil && len(t.Partitions) == 0 {
		t.Err = kerr.LeaderNotAvailable // it is being created
	}
	return t
}

// TopicSetting returns one of a topic's numeric settings, or 0 if the broker does not tell it.
func TopicSetting(ctx context.Context, client *kgo.Client, topic, key string) (int64, error) {
	described, err := kadm.NewClient(client).DescribeTopicConfigs(ctx, topic)
	if err != nil || len(described) == 0 {
		return 0, err
	}
	for _, config := range described[0].Configs {
		if n, err := strconv.ParseInt(config.MaybeValue(), 10, 64); err == nil && config.Key == key {
			return n, nil
		}
	}
	return 0, described[0].Err
}

// Degraded reports whether a partition that has a leader has a replica out of sync.
func (t Topic) Degraded() bool {
	return slices.ContainsFunc(t.Partitions, func(p Partition) bool { return p.Leader >= 0 && p.InSync < p.Replicas })
}

func (t Topic) underMinISR(p Partition) bool {
	return p.Leader >= 0 && p.InSync < min(t.MinInSync, p.Replicas)
}

func offline(p Partition) bool { return p.Leader < 0 }

// Writable returns the numbers of the partitions that take records with acks=all.
func (t Topic) Writable() []int32 {
	return t.numbers(func(p Partition) bool { return !offline(p) && !t.underMinISR(p) })
}

func (t Topic) numbers(match func(Partition) bool) (numbers []int32) {
	for i, p := range t.Partitions {
		if match(p) {
			numbers = append(numbers, int32(i))
		}
	}
	return numbers
}

// Choose returns partition n modulo their number, or while that one cannot be
// written and others can, one of those. n must not be negative.
func (t Topic) Choose(n int) int32 {
	usual := n % len(t.Partitions)
	if p := t.Partitions[usual]; !offline(p) && !t.underMinISR(p) {
		return int32(usual)
	}
	if writable := t.Writable(); len(writable) > 0 {
		return writable[n%len(writable)]
	}
	return int32(usual)
}

// Outage names the partitions that cannot be written and says why, or returns nil.
func (t Topic) Outage() error {
	var causes []string
	if numbers := t.numbers(offline); len(numbers) > 0 {
		causes = append(causes, "no leader for "+list(numbers))
	}
	if numbers := t.numbers(t.underMinISR); len(numbers) > 0 {
		causes = append(causes, fmt.Sprintf("fewer in-sync replicas than min.insync.replicas, which is %d, for %s", t.MinInSync, list(numbers)))
	}
	if causes == nil {
		return nil
	}
	return fmt.Errorf("topic %s has %s", t.Name, strings.Join(causes, ", and "))
}

func list(numbers []int32) string {
	const shown = 16
	if len(numbers) == 1 {
		return fmt.Sprint("partition ", numbers[0])
	}
	var words []string
	for _, n := range numbers[:min(len(numbers), shown)] {
		words = append(words, fmt.Sprint(n))
	}
	text := "partitions " + strings.Join(words, ", ")
	if len(numbers) > shown {
		text += fmt.Sprintf(" and %d more", len(numbers)-shown)
	}
	return text
}
