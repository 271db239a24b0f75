package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"chunkline/cmd/internal/topics"
)

const kafkaTimeout = 20 * time.Second // for one request

// Kafka is a cluster, and what is asked of it.
type Kafka struct {
	Options []kgo.Opt
	Brokers []string
	Needs   []topics.Need
	// ChunkTopics are those of the needs' topics that carry files.
	ChunkTopics []string
}

// Examine checks the brokers, the permissions and the topics' settings.
func (k Kafka) Examine(ctx context.Context) []Finding {
	c := check{"brokers", strings.Join(k.Brokers, ",")}
	client, err := kgo.NewClient(append(slices.Clip(k.Options), kgo.RequestRetries(0), kgo.DisableClientMetrics())...)
	if err != nil {
		return []Finding{c.found(Fail, "correct --brokers", "%v", err)}
	}
	defer client.Close()
	var brokers []kmsg.MetadataResponseBroker
	if problem := try(ctx, client, len(k.Brokers)+2, func(ctx context.Context) error {
		request := kmsg.NewPtrMetadataRequest()
		request.Topics = []kmsg.MetadataRequestTopic{}
		reply, err := request.RequestWith(ctx, client)
		if err == nil {
			brokers = reply.Brokers
		}
		return err
	}); problem != nil {
		return []Finding{c.failed(problem)}
	}

	var findings []Finding
	for _, broker := range brokers {
		c := check{"brokers", net.JoinHostPort(broker.Host, strconv.Itoa(int(broker.Port)))}
		if problem := try(ctx, client, 2, func(ctx context.Context) error {
			_, err := client.Broker(int(broker.NodeID)).Request(ctx, kmsg.NewPtrApiVersionsRequest())
			return err
		}); problem != nil {
			findings = append(findings, c.failed(problem))
		} else {
			findings = append(findings, c.ok("broker %d answers at the address that it advertises", broker.NodeID))
		}
	}
	if !slices.ContainsFunc(findings, func(f Finding) bool { return f.Status == OK }) && len(findings) > 0 {
		return findings
	}
	for _, need := range k.Needs {
		f := examineNeed(ctx, client, need)
		findings = append(findings, f)
		if f.Status == OK && !need.Group && slices.Contains(k.ChunkTopics, need.Name) {
			findings = append(findings, examineSettings(ctx, client, need.Name)...)
		}
	}
	return findings
}

func (c check) failed(p *topics.Problem) Finding { return c.found(Fail, p.Mend, "%v", p.Cause) }

// try rides out one dead seed broker, or a group coordinator that is still loading.
func try(ctx context.Context, client *kgo.Client, attempts int, request func(context.Context) error) *topics.Problem {
	for pause := 50 * time.Millisecond; ; pause = min(2*pause, time.Second) {
		attempt, cancel := context.WithTimeout(ctx, kafkaTimeout)
		err := request(attempt)
		cancel()
		if err == nil {
			return nil
		}
		problem := topics.Explain(ctx, client, err)
		if attempts--; attempts == 0 || problem.Final || errors.Is(err, kerr.UnknownTopicOrPartition) || errors.Is(err, context.DeadlineExceeded) {
			return problem
		}
		select {
		case <-ctx.Done():
			return problem
		case <-time.After(pause):
		}
	}
}

func examineNeed(ctx context.Context, client *kgo.Client, need topics.Need) Finding {
	attempts := 3
	if need.Group {
		attempts = 12 // a new cluster takes seconds to elect the groups' coordinators
	}
	permission, topic := check{"permissions", need.Name}, check{"topic", need.Name}
	switch problem := try(ctx, client, attempts, func(ctx context.Context) error { return need.Check(ctx, client) }); {
	case problem == nil:
		return permission.ok("%s is allowed", need)
	case need.Group || errors.Is(problem, kerr.TopicAuthorizationFailed):
		return permission.failed(problem)
	case !errors.Is(problem, kerr.UnknownTopicOrPartition):
		return topic.failed(problem)
	}
	ctx, cancel := context.WithTimeout(ctx, kafkaTimeout)
	defer cancel()
	replies, err := kadm.NewClient(client).ValidateCreateTopics(ctx, 1, -1, nil, need.Name)
	if err = cmp.Or(err, replies.Error()); err != nil {
		return topic.found(Fail, topics.Advice(need.Name), "is missing, and this client cannot create it (%v)", err)
	}
	return topic.found(Warn, "check its name, or "+topics.Advice(need.Name), "is missing, and will be created with the brokers' defaults")
}

// settings are those of a topic that carries files.
type settings struct {
	topic   string
	configs []kadm.Config
}

func examineSettings(ctx context.Context, client *kgo.Client, topic string) []Finding {
	ctx, cancel := context.WithTimeout(ctx, kafkaTimeout)
	defer cancel()
	described, err := kadm.NewClient(client).DescribeTopicConfigs(ctx, topic)
	if err == nil {
		var resource kadm.ResourceConfig
		if resource, err = described.On(topic, nil); err == nil && resource.Err == nil {
			s := settings{topic, resource.Configs}
			return []Finding{s.limit(), s.retention(), s.cleanup()}
		}
		err = cmp.Or(err, resource.Err)
	}
	return []Finding{check{"topic settings", topic}.found(Warn, "allow this client DescribeConfigs on the topic",
		"cannot be read, so limit, retention and cleanup policy are unchecked (%v)", err)}
}

func (s settings) text(key string) string {
	if i := slices.IndexFunc(s.configs, func(c kadm.Config) bool { return c.Key == key }); i >= 0 {
		return s.configs[i].MaybeValue()
	}
	return ""
}

func (s settings) number(key string) (int64, bool) {
	n, err := strconv.ParseInt(s.text(key), 10, 64)
	return n, err == nil
}

func (s settings) alter(setting string) string {
	return fmt.Sprintf("kafka-configs.sh --bootstrap-server HOST:PORT --alter --topic %s --add-config %s", s.topic, setting)
}

func (s settings) limit() Finding {
	const key = "max.message.bytes"
	c, mend := check{"topic limit", s.topic}, s.alter(key+"=1048588")
	switch limit, known := s.number(key); {
	case !known:
		return c.found(Skipped, "", "the broker does not tell %s", key)
	case limit < 4<<10:
		return c.found(Fail, mend, "%s is %d, which a chunk's headers alone may fill", key, limit)
	case limit < 256<<10:
		return c.found(Warn, mend, "%s is %d, so files go in many small chunks", key, limit)
	default:
		return c.ok("%s is %d", key, limit)
	}
}

func (s settings) retention() Finding {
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

func (s settings) cleanup() Finding {
	c, policy := check{"cleanup policy", s.topic}, s.text("cleanup.policy")
	if strings.Contains(policy, "compact") {
		return c.found(Fail, s.alter("cleanup.policy=delete"), "is %s, which removes a chunk that was sent twice from the offset where replay looks for it", policy)
	}
	return c.ok("is %s", cmp.Or(policy, "not set"))
}
