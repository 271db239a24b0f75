package kafka

import (
	"context"
	"errors"
	"log/slog"
	"maps"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

// brokersDefault is mostly 1, however many brokers there are.
const brokersDefault = -1

// Settings are a topic's settings, by their names in Kafka.
type Settings map[string]string

// CreateTopic makes a topic with the most replicas, up to three, that the cluster allows.
// It does not count the brokers, since Kafka lists only those that are up and can
// place a replica on one that is down.
func CreateTopic(ctx context.Context, client *kgo.Client, log *slog.Logger, name string, partitions int32, settings Settings) (reply kadm.CreateTopicResponse, err error) {
	for _, layout := range []struct {
		replicas int16
		settings Settings
	}{
		{3, Settings{"min.insync.replicas": "2", "unclean.leader.election.enable": "false"}},
		{3, Settings{}}, // a managed service may not allow those settings
		{2, Settings{}},
		{brokersDefault, Settings{}},
	} {
		maps.Copy(layout.settings, settings)
		configs := map[string]*string{}
		for key, value := range layout.settings {
			configs[key] = &value
		}
		reply, err = kadm.NewClient(client).CreateTopic(ctx, partitions, layout.replicas, configs, name)
		if !errors.Is(err, kerr.InvalidReplicationFactor) && !RefusesSettings(err) {
			break
		}
	}
	if err == nil {
		log.Info("created topic", "topic", name, "partitions", partitions, "replicas", reply.ReplicationFactor)
	}
	return reply, err
}

// RefusesSettings reports whether a topic might be created if it had other settings.
func RefusesSettings(err error) bool {
	return errors.Is(err, kerr.InvalidConfig) || errors.Is(err, kerr.PolicyViolation)
}
