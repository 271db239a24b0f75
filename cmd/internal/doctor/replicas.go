package doctor

import (
	"context"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"chunkline/source/partitions"
)

// checkReplicas checks that a topic can be written now, and that it would lose no
// acknowledged record with a broker. brokers is how many are up.
func (s resourceConfig) checkReplicas(ctx context.Context, client *kgo.Client, brokers int) []Finding {
	topic, err := partitions.DescribeOne(ctx, client, s.topic)
	if err != nil {
		return []Finding{check{"partitions", s.topic}.found(Fail, "see the brokers' logs", "cannot be listed (%v)", err)}
	}
	replicas := slices.MinFunc(topic.Partitions, func(a, b partitions.Partition) int { return a.Replicas - b.Replicas }).Replicas
	findings := []Finding{availability(topic), s.replication(replicas, brokers)}
	if s.text("unclean.leader.election.enable") == "true" && replicas > 1 {
		findings = append(findings, check{"unclean election", s.topic}.found(Warn, s.alter("unclean.leader.election.enable=false"),
			"unclean.leader.election.enable is true, so a replica that is behind can take the lead and lose acknowledged records"))
	}
	return findings
}

func availability(topic partitions.Topic) Finding {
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
