package topics

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	partitions = 12
	// brokersDefault is mostly 1, however many brokers there are.
	brokersDefault = -1
)

// create makes a topic with the most replicas, up to three, that the cluster allows.
// It does not count the brokers, since Kafka lists only those that are up and can
// place a replica on one that is down.
func create(ctx context.Context, client *kgo.Client, log *slog.Logger, name string) (reply kadm.CreateTopicResponse, err error) {
	for _, layout := range []struct {
		replicas int16
		configs  map[string]*string
	}{
		{3, map[string]*string{"min.insync.replicas": new("2"), "unclean.leader.election.enable": new("false")}},
		{3, nil}, // a managed service may allow no settings
		{2, nil},
		{brokersDefault, nil},
	} {
		reply, err = kadm.NewClient(client).CreateTopic(ctx, partitions, layout.replicas, layout.configs, name)
		if !errors.Is(err, kerr.InvalidReplicationFactor) && !errors.Is(err, kerr.InvalidConfig) && !errors.Is(err, kerr.PolicyViolation) {
			break
		}
	}
	if err == nil {
		log.Info("created topic", "topic", name, "partitions", partitions, "replicas", reply.ReplicationFactor)
	}
	return reply, err
}

// Advice says how to create a topic.
func Advice(name string) string {
	return fmt.Sprintf("create it with: kafka-topics.sh --bootstrap-server HOST:PORT --create --topic %s --partitions %d"+
		", and on three brokers or more with --replication-factor 3 --config min.insync.replicas=2", name, partitions)
}
