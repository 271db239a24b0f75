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

	"github.com/cenkalti/backoff/v5"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"chunkline/cmd/internal/kafka"
	"chunkline/source/retry"
	"chunkline/source/trust"
)

const kafkaTimeout = 20 * time.Second // for one request

// Kafka is a cluster, and the permissions that a client needs in it.
type Kafka struct {
	Options     []kgo.Opt
	Brokers     []string
	Permissions []kafka.Permission
	// ChunkTopics are those of the topics that carry files.
	ChunkTopics []string
	// Sender is set for a client that only reads those topics' rosters, and Trust is its trust file, if it has one.
	Sender bool
	Trust  *trust.SiteFile
}

// Run checks the brokers, the permissions and the topics' settings.
func (k Kafka) Run(ctx context.Context) []Finding {
	c := check{"brokers", strings.Join(k.Brokers, ",")}
	client, err := kgo.NewClient(append(slices.Clip(k.Options), kgo.RequestRetries(0), kgo.DisableClientMetrics())...)
	if err != nil {
		return []Finding{c.found(Fail, "correct --brokers", "%v", err)}
	}
	defer client.Close()
	var brokers []kmsg.MetadataResponseBroker
	if problem := retryRequest(ctx, client, len(k.Brokers)+2, func(ctx context.Context) error {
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
		if problem := retryRequest(ctx, client, 2, func(ctx context.Context) error {
			_, err := client.Broker(int(broker.NodeID)).Request(ctx, kmsg.NewPtrApiVersionsRequest())
			return err
		}); problem != nil {
			findings = append(findings, c.failed(problem))
		} else {
			findings = append(findings, c.ok("broker %d answers at the address that it advertises", broker.NodeID), checkLink(ctx, client, broker.NodeID, c.subject))
		}
	}
	if !slices.ContainsFunc(findings, func(f Finding) bool { return f.Status == OK }) && len(findings) > 0 {
		return findings
	}
	for _, permission := range k.Permissions {
		f := checkPermission(ctx, client, permission)
		findings = append(findings, f)
		if f.Status == OK && !permission.Group {
			findings = append(findings, checkTopic(ctx, client, permission.Name, slices.Contains(k.ChunkTopics, permission.Name), len(brokers))...)
		}
	}
	for _, topic := range k.ChunkTopics {
		findings = append(findings, k.checkRoster(ctx, client, topic, len(brokers))...)
	}
	return findings
}

func (c check) failed(p *kafka.Problem) Finding { return c.found(Fail, p.Fix, "%v", p.Cause) }

// retryRequest retries a request, to get past one dead seed broker or a group coordinator that is still loading.
func retryRequest(ctx context.Context, client *kgo.Client, attempts int, request func(context.Context) error) *kafka.Problem {
	err := retry.Policy{Initial: 50 * time.Millisecond, Max: time.Second, Attempts: uint(attempts)}.Do(ctx, func() error {
		attempt, cancel := context.WithTimeout(ctx, kafkaTimeout)
		defer cancel()
		err := request(attempt)
		if err == nil {
			return nil
		}
		problem := kafka.Explain(ctx, client, err)
		if problem.Permanent || errors.Is(err, kerr.UnknownTopicOrPartition) || errors.Is(err, context.DeadlineExceeded) {
			return backoff.Permanent(problem)
		}
		return problem
	})
	problem, _ := errors.AsType[*kafka.Problem](err)
	return problem
}

func checkPermission(ctx context.Context, client *kgo.Client, permission kafka.Permission) Finding {
	attempts := 3
	if permission.Group {
		attempts = 12 // a new cluster takes seconds to elect the groups' coordinators
	}
	acl, topic := check{"permissions", permission.Name}, check{"topic", permission.Name}
	switch problem := retryRequest(ctx, client, attempts, func(ctx context.Context) error { return permission.Check(ctx, client) }); {
	case problem == nil:
		return acl.ok("%s is allowed", permission)
	case permission.Group || errors.Is(problem, kerr.TopicAuthorizationFailed) || errors.Is(problem, kerr.ClusterAuthorizationFailed):
		return acl.failed(problem)
	case !errors.Is(problem, kerr.UnknownTopicOrPartition):
		return topic.failed(problem)
	}
	ctx, cancel := context.WithTimeout(ctx, kafkaTimeout)
	defer cancel()
	replies, err := kadm.NewClient(client).ValidateCreateTopics(ctx, 1, -1, nil, permission.Name)
	if err = cmp.Or(err, replies.Error()); err != nil {
		return topic.found(Fail, kafka.Advice(permission.Name), "is missing, and this client cannot create it (%v)", err)
	}
	return topic.found(Warn, "check its name, or "+kafka.Advice(permission.Name), "is missing, and will be created, with up to three replicas")
}
