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
)

// resourceConfig is the configuration of a topic or a broker.
type resourceConfig struct {
	topic   string
	configs []kadm.Config
}

// checkTopic checks any topic's replicas, and the other settings of one that carries files.
func checkTopic(ctx context.Context, client *kgo.Client, topic string, carriesFiles bool, brokers int) []Finding {
	ctx, cancel := context.WithTimeout(ctx, kafkaTimeout)
	defer cancel()
	described, err := kadm.NewClient(client).DescribeTopicConfigs(ctx, topic)
	resource, missing := described.On(topic, nil)
	s := resourceConfig{topic, resource.Configs}
	findings := s.checkReplicas(ctx, client, brokers)
	switch err = cmp.Or(err, missing, resource.Err); {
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
