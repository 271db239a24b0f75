package doctor

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"chunkline/source/kafka"
)

// resourceConfig is the configuration of a topic or a broker.
type resourceConfig struct {
	topic   string
	configs []kadm.Config
}

func describeTopic(ctx context.Context, client *kgo.Client, topic string) (resourceConfig, error) {
	described, err := kadm.NewClient(client).DescribeTopicConfigs(ctx, topic)
	resource, missing := described.On(topic, nil)
	return resourceConfig{topic, resource.Configs}, cmp.Or(err, missing, resource.Err)
}

// checkTopic checks any topic's replicas, and the other settings of one that carries files.
func checkTopic(ctx context.Context, client *kgo.Client, topic string, carriesFiles bool, brokers int) []Finding {
	ctx, cancel := context.WithTimeout(ctx, kafkaTimeout)
	defer cancel()
	s, err := describeTopic(ctx, client, topic)
	findings := s.checkReplicas(ctx, client, brokers)
	switch {
	case !carriesFiles:
		return findings
	case err != nil:
		return append(findings, check{"topic settings", topic}.found(Warn, "allow this client DescribeConfigs on the topic",
			"cannot be read, so limit, retention, cleanup policy, min.insync.replicas and unclean election are unchecked (%v)", err))
	}
	return append(findings, s.limit(), s.retention(), s.cleanup())
}

func (s resourceConfig) text(key string) string {
	if i := slices.IndexFunc(s.configs, func(c kadm.Config) bool { return c.Key == key }); i >= 0 {
		return s.configs[i].MaybeValue()
	}
	return ""
}

func (s resourceConfig) number(key string) (int64, bool) {
	n, err := strconv.ParseInt(s.text(key), 10, 64)
	return n, err == nil
}

func (s resourceConfig) alter(setting string) string {
	return fmt.Sprintf("kafka-configs.sh --bootstrap-server HOST:PORT --alter --topic %s --add-config %s", s.topic, setting)
}

func (s resourceConfig) limit() Finding {
	const key = "max.message.bytes"
	c, fix := check{"topic limit", s.topic}, s.alter(key+"=1048588")
	switch limit, known := s.number(key); {
	case !known:
		return c.found(Skipped, "", "the broker does not tell %s", key)
	case limit < 4<<10:
		return c.found(Fail, fix, "%s is %d, which a chunk's headers alone may fill", key, limit)
	case limit < 256<<10:
		return c.found(Warn, fix, "%s is %d, so files go in many small chunks", key, limit)
	default:
		return c.ok("%s is %d", key, limit)
	}
}

func (s resourceConfig) retention() Finding {
	const (
		loss = "chunks older than that are lost to workers that are down, and to replay"
		day  = 24 * time.Hour
	)
	c, week := check{"retention", s.topic}, s.alter("retention.ms=604800000")
	ms, known := s.number("retention.ms")
	size, _ := s.number("retention.bytes")
	short := known && ms >= 0 && ms < day.Milliseconds()
	switch kept := time.Duration(ms) * time.Millisecond; {
	case short && kept < 10*time.Minute:
		return c.found(Fail, week, "is %s; %s", kept, loss)
	case short:
		return c.found(Warn, week, "is %s; %s", kept, loss)
	case size > 0:
		return c.found(Warn, s.alter("retention.bytes=-1"), "retention.bytes is %d; a backlog beyond that in a partition is deleted unread", size)
	case !known:
		return c.found(Skipped, "", "the broker does not tell retention.ms")
	case ms < 0:
		return c.ok("is unlimited")
	default:
		return c.ok("is %.3g days", float64(ms)/float64(day.Milliseconds()))
	}
}

func (s resourceConfig) cleanup() Finding {
	c, policy := check{"cleanup policy", s.topic}, s.text("cleanup.policy")
	if strings.Contains(policy, "compact") {
		return c.found(Fail, s.alter("cleanup.policy=delete"), "is %s, which removes a chunk that was sent twice from the offset where replay looks for it", policy)
	}
	return c.ok("is %s", cmp.Or(policy, "not set"))
}

// checkReplicas checks that a topic can be written now, and that it would lose no
// acknowledged record with a broker. brokers is how many are up.
func (s resourceConfig) checkReplicas(ctx context.Context, client *kgo.Client, brokers int) []Finding {
	topic, err := kafka.DescribeOne(ctx, client, s.topic)
	if err != nil {
		return []Finding{check{"partitions", s.topic}.found(Fail, "see the brokers' logs", "cannot be listed (%v)", err)}
	}
	replicas := slices.MinFunc(topic.Partitions, func(a, b kafka.Partition) int { return a.Replicas - b.Replicas }).Replicas
	findings := []Finding{availability(topic), s.replication(replicas, brokers)}
	if s.text("unclean.leader.election.enable") == "true" && replicas > 1 {
		findings = append(findings, check{"unclean election", s.topic}.found(Warn, s.alter("unclean.leader.election.enable=false"),
			"unclean.leader.election.enable is true, so a replica that is behind can take the lead and lose acknowledged records"))
	}
	return findings
}

func availability(topic kafka.Topic) Finding {
	const fix = "start the brokers that hold its replicas"
	c := check{"partitions", topic.Name}
	switch outage := topic.Outage(); {
	case outage != nil:
		return c.found(Fail, fix, "%v", outage)
	case topic.Degraded():
		return c.found(Warn, fix, "some have replicas that are not in sync")
	}
	return c.ok("all %d have a leader, and their replicas are in sync", len(topic.Partitions))
}

func (s resourceConfig) replication(replicas, brokers int) Finding {
	const key = "min.insync.replicas"
	c := check{"replication", s.topic}
	switch least, known := s.number(key); {
	case replicas < min(3, brokers):
		return c.found(Warn, fmt.Sprintf("raise it to %d with kafka-reassign-partitions.sh", min(3, brokers)),
			"the replication factor is %d on %d brokers, so the loss of a broker can lose records or stop their delivery", replicas, brokers)
	case !known:
		return c.ok("the replication factor is %d", replicas)
	case replicas >= 3 && least < 2:
		return c.found(Warn, s.alter(key+"=2"), "%s is %d, so a record may be acknowledged when only one broker has it", key, least)
	case replicas > 1 && least >= int64(replicas) || least > int64(replicas):
		return c.found(Warn, s.alter(fmt.Sprintf("%s=%d", key, max(1, replicas-1))),
			"%s is %d with a replication factor of %d, so senders stop whenever a broker does", key, least, replicas)
	default:
		return c.ok("the replication factor is %d, and %s is %d", replicas, key, least)
	}
}
