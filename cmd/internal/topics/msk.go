package topics

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"chunkline/cmd/internal/kafkaclient"
)

// usesIAM reports whether an IAM policy, and no ACL, says what the client may do.
func usesIAM(client *kgo.Client) bool { return connectionOf(client).mechanism == kafkaclient.MSKIAM }

func (n Need) iamActions() string {
	switch {
	case n.Group:
		return "kafka-cluster:DescribeGroup and kafka-cluster:AlterGroup"
	case n.operation == kmsg.ACLOperationDescribe:
		return "kafka-cluster:DescribeTopic"
	}
	return "kafka-cluster:DescribeTopic and kafka-cluster:" + n.verb() + "Data"
}

// checkIdempotence asks for a producer id. Apache Kafka gives one to whoever may
// write to some topic, but MSK's IAM wants a permission on the cluster.
func checkIdempotence(ctx context.Context, client *kgo.Client) error {
	reply, err := kmsg.NewPtrInitProducerIDRequest().RequestWith(ctx, client)
	if err == nil {
		err = kerr.ErrorForCode(reply.ErrorCode)
	}
	if errors.Is(err, kerr.ClusterAuthorizationFailed) {
		return finalf("add kafka-cluster:WriteDataIdempotently on the cluster to the IAM policy", "Kafka does not allow this client an idempotent producer (%w)", err)
	}
	return err
}
