package producer

import (
	"testing"

	"chunkline/source/kafka"
)

func TestQueuedRecordsFollowANewLeader(t *testing.T) {
	p := &Producer{cfg: Config{Connections: 1}, ctx: t.Context()}
	p.metadata.Store(&kafka.Topic{Partitions: []kafka.Partition{{Leader: 2, LeaderAddress: "new"}, {Leader: 1, LeaderAddress: "old"}}})
	s := &spreader{p: p, brokers: map[string]*broker{}}
	defer s.close()
	for _, address := range []string{"old", "new"} {
		busy := &broker{Pool: kafka.Pool{Address: address}}
		for busy.Acquire(1) != nil {
			s.brokers[address] = busy
		}
	}
	s.brokers["old"].queue = []*outgoing{{lane: 0}, {lane: 1}, {lane: 2}}
	if s.reroute(); len(s.brokers["new"].queue) != 2 || len(s.brokers["old"].queue) != 1 {
		t.Errorf("the queues have %d and %d records, want 2 at the new leader and 1 at the old", len(s.brokers["new"].queue), len(s.brokers["old"].queue))
	}
}
