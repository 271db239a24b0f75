package doctor

import (
	"cmp"
	"context"
	"errors"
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
			findings = append(findings, c.ok("broker %d answers at the address that it advertises", broker.NodeID), examineLink(ctx, client, broker.NodeID, c.subject))
		}
	}
	if !slices.ContainsFunc(findings, func(f Finding) bool { return f.Status == OK }) && len(findings) > 0 {
		return findings
	}
	for _, need := range k.Needs {
		f := examineNeed(ctx, client, need)
		findings = append(findings, f)
		if f.Status == OK && !need.Group {
			findings = append(findings, examineTopic(ctx, client, need.Name, slices.Contains(k.ChunkTopics, need.Name), len(brokers))...)
		}
	}
	return findings
}

func examineLink(ctx context.Context, client *kgo.Client, broker int32, address string) Finding {
	c := check{"link", address}
	l, err := measureLink(ctx, client, broker)
	if err != nil {
		return c.found(Skipped, "", "the round trip could not be measured (%v)", err)
	}
	return l.finding(c)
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
	case need.Group || errors.Is(problem, kerr.TopicAuthorizationFailed) || errors.Is(problem, kerr.ClusterAuthorizationFailed):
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
	return topic.found(Warn, "check its name, or "+topics.Advice(need.Name), "is missing, and will be created, with up to three replicas")
}
