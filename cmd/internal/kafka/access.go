package kafka

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	shared "chunkline/source/kafka"
)

// Permission is a topic or a group, and what a client must be allowed to do with it.
type Permission struct {
	Name      string
	Group     bool
	operation kmsg.ACLOperation
}

// Read is the permission to read a topic.
func Read(topic string) Permission { return Permission{Name: topic, operation: kmsg.ACLOperationRead} }

// Write is the permission to write to a topic.
func Write(topic string) Permission {
	return Permission{Name: topic, operation: kmsg.ACLOperationWrite}
}

// Join is the permission to be a member of a group.
func Join(group string) Permission {
	return Permission{Name: group, Group: true, operation: kmsg.ACLOperationRead}
}

func (p Permission) kind() string {
	if p.Group {
		return "group"
	}
	return "topic"
}

func (p Permission) verb() string {
	if p.operation == kmsg.ACLOperationWrite {
		return "Write"
	}
	return "Read"
}

func (p Permission) String() string { return fmt.Sprintf("%s on %s %q", p.verb(), p.kind(), p.Name) }

func (p Permission) denied(client *kgo.Client, answer error) *Problem {
	grant := fmt.Sprintf("grant it with: kafka-acls.sh --bootstrap-server HOST:PORT --add --allow-principal User:NAME --operation %s --%s %s", p.verb(), p.kind(), p.Name)
	if usesIAM(client) {
		grant = "add " + p.iamActions() + " on it to the IAM policy"
	}
	return permanentf(grant, "Kafka does not allow this client %s (%w)", p, answer)
}

// Check makes one attempt to confirm the permission, and changes nothing. It asks the
// broker itself, since the client's cache may be seconds old.
func (p Permission) Check(ctx context.Context, client *kgo.Client) error {
	if p.Group {
		return p.checkGroup(ctx, client)
	}
	request := kmsg.NewPtrMetadataRequest()
	request.Topics, request.IncludeTopicAuthorizedOperations = []kmsg.MetadataRequestTopic{{Topic: &p.Name}}, true
	reply, err := request.RequestWith(ctx, client)
	if err != nil {
		return err
	}
	if len(reply.Topics) != 1 {
		return fmt.Errorf("look up topic %q: the broker described %d topics", p.Name, len(reply.Topics))
	}
	topic := reply.Topics[0]
	allowed := func(operation kmsg.ACLOperation) bool { return topic.AuthorizedOperations&(1<<operation) != 0 }
	switch err := kerr.ErrorForCode(topic.ErrorCode); {
	case errors.Is(err, kerr.TopicAuthorizationFailed):
		problem := p.denied(client, err)
		problem.Fix += "; if the topic is missing, " + Advice(p.Name)
		return problem
	case err != nil:
		return fmt.Errorf("topic %q: %w", p.Name, err)
	// A broker that describes a topic without listing Describe keeps no such list.
	case allowed(kmsg.ACLOperationDescribe) && !allowed(p.operation):
		return p.denied(client, kerr.TopicAuthorizationFailed)
	case p.operation == kmsg.ACLOperationWrite && usesIAM(client):
		return checkIdempotence(ctx, client)
	}
	return nil
}

// checkGroup sends the heartbeat of a member that does not exist. That takes
// the same permission as joining, and does not disturb the group.
func (p Permission) checkGroup(ctx context.Context, client *kgo.Client) error {
	request := kmsg.NewPtrHeartbeatRequest()
	request.Group, request.MemberID, request.Generation = p.Name, "chunkline-permission-check", -1
	reply, err := request.RequestWith(ctx, client)
	if err == nil {
		if err = kerr.ErrorForCode(reply.ErrorCode); shared.IsFatal(err) && !errors.Is(err, kerr.GroupAuthorizationFailed) {
			return nil // the member or the group is unknown
		}
	}
	if errors.Is(err, kerr.GroupAuthorizationFailed) {
		return p.denied(client, kerr.GroupAuthorizationFailed)
	}
	return err
}

// usesIAM reports whether an IAM policy, and no ACL, says what the client may do.
func usesIAM(client *kgo.Client) bool { return connectionOf(client).mechanism == MSKIAM }

func (p Permission) iamActions() string {
	if p.Group {
		return "kafka-cluster:DescribeGroup and kafka-cluster:AlterGroup"
	}
	return "kafka-cluster:DescribeTopic and kafka-cluster:" + p.verb() + "Data"
}

// checkIdempotence asks for a producer id. Apache Kafka gives one to whoever may
// write to some topic, but MSK's IAM wants a permission on the cluster.
func checkIdempotence(ctx context.Context, client *kgo.Client) error {
	reply, err := kmsg.NewPtrInitProducerIDRequest().RequestWith(ctx, client)
	if err == nil {
		err = kerr.ErrorForCode(reply.ErrorCode)
	}
	if errors.Is(err, kerr.ClusterAuthorizationFailed) {
		return permanentf("add kafka-cluster:WriteDataIdempotently on the cluster to the IAM policy", "Kafka does not allow this client an idempotent producer (%w)", err)
	}
	return err
}
