package topics

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Need is a topic or a group, and what a client must be allowed to do with it.
type Need struct {
	Name      string
	Group     bool
	operation kmsg.ACLOperation
}

// Read is the need to read a topic.
func Read(topic string) Need { return Need{Name: topic, operation: kmsg.ACLOperationRead} }

// Write is the need to write to a topic.
func Write(topic string) Need { return Need{Name: topic, operation: kmsg.ACLOperationWrite} }

// Join is the need to be a member of a group.
func Join(group string) Need { return Need{Name: group, Group: true, operation: kmsg.ACLOperationRead} }

func (n Need) kind() string {
	if n.Group {
		return "group"
	}
	return "topic"
}

func (n Need) verb() string {
	switch n.operation {
	case kmsg.ACLOperationRead:
		return "Read"
	case kmsg.ACLOperationWrite:
		return "Write"
	}
	return "Describe"
}

func (n Need) String() string { return fmt.Sprintf("%s on %s %q", n.verb(), n.kind(), n.Name) }

func (n Need) denied(client *kgo.Client, answer error) *Problem {
	grant := fmt.Sprintf("grant it with: kafka-acls.sh --bootstrap-server HOST:PORT --add --allow-principal User:NAME --operation %s --%s %s", n.verb(), n.kind(), n.Name)
	if usesIAM(client) {
		grant = "add " + n.iamActions() + " on it to the IAM policy"
	}
	return finalf(grant, "Kafka does not allow this client %s (%w)", n, answer)
}

// Check makes one attempt to confirm the need, and changes nothing. It asks the
// broker itself, since the client's cache may be seconds old.
func (n Need) Check(ctx context.Context, client *kgo.Client) error {
	if n.Group {
		return n.checkGroup(ctx, client)
	}
	request := kmsg.NewPtrMetadataRequest()
	request.Topics, request.IncludeTopicAuthorizedOperations = []kmsg.MetadataRequestTopic{{Topic: &n.Name}}, true
	reply, err := request.RequestWith(ctx, client)
	if err != nil {
		return err
	}
	if len(reply.Topics) != 1 {
		return fmt.Errorf("look up topic %q: the broker described %d topics", n.Name, len(reply.Topics))
	}
	topic := reply.Topics[0]
	allowed := func(operation kmsg.ACLOperation) bool { return topic.AuthorizedOperations&(1<<operation) != 0 }
	switch err := kerr.ErrorForCode(topic.ErrorCode); {
	case errors.Is(err, kerr.TopicAuthorizationFailed):
		problem := n.denied(client, err)
		problem.Mend += "; if the topic is missing, " + Advice(n.Name)
		return problem
	case err != nil:
		return fmt.Errorf("topic %q: %w", n.Name, err)
	// A broker that describes a topic without listing Describe keeps no such list.
	case allowed(kmsg.ACLOperationDescribe) && !allowed(n.operation):
		return n.denied(client, kerr.TopicAuthorizationFailed)
	case n.operation == kmsg.ACLOperationWrite && usesIAM(client):
		return checkIdempotence(ctx, client)
	}
	return nil
}

// checkGroup sends the heartbeat of a member that does not exist. That takes
// the same permission as joining, and does not disturb the group.
func (n Need) checkGroup(ctx context.Context, client *kgo.Client) error {
	request := kmsg.NewPtrHeartbeatRequest()
	request.Group, request.MemberID, request.Generation = n.Name, "chunkline-permission-check", -1
	reply, err := request.RequestWith(ctx, client)
	if err == nil {
		if err = kerr.ErrorForCode(reply.ErrorCode); refused(err) && !errors.Is(err, kerr.GroupAuthorizationFailed) {
			return nil // the member or the group is unknown
		}
	}
	if errors.Is(err, kerr.GroupAuthorizationFailed) {
		return n.denied(client, kerr.GroupAuthorizationFailed)
	}
	return err
}
