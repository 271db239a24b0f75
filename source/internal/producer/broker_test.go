package producer

import (
	"io"
	"log/slog"
	"net"
	"syscall"
	"testing"
	"time"

	"chunkline/source/partitions"
)

func busyBroker(connections int) *broker {
	b := &broker{}
	for range connections {
		b.pick(connections).requests++
	}
	return b
}

func TestOnlyARefusalLimitsConnectionsBeyondAnOutage(t *testing.T) {
	for failure, want := range map[error]int{io.EOF: 6, &net.OpError{Op: "dial", Err: syscall.ECONNREFUSED}: 0} {
		b, now := busyBroker(9), time.Now()
		b.failed(b.connections[8], failure, now)
		if b.answered(b.connections[0], now); b.limit != want {
			t.Errorf("after %v the limit is %d, want %d", failure, b.limit, want)
		}
	}
}

func TestQueuedRecordsFollowANewLeader(t *testing.T) {
	p := &Producer{cfg: Config{Connections: 1, Log: slog.New(slog.DiscardHandler)}, life: t.Context()}
	p.layout.Store(&partitions.Topic{Partitions: []partitions.Partition{{Leader: 2, LeaderAddress: "new"}, {Leader: 1, LeaderAddress: "old"}}})
	cs := &connections{p: p, brokers: map[string]*broker{"old": busyBroker(1), "new": busyBroker(1)}}
	for address, b := range cs.brokers {
		b.address, b.connections[0].requests = address, pipelined
	}
	cs.brokers["old"].queue = []*outgoing{{lane: 0}, {lane: 1}, {lane: 2}}
	if cs.reroute(); len(cs.brokers["new"].queue) != 2 || len(cs.brokers["old"].queue) != 1 {
		t.Errorf("the queues have %d and %d records, want 2 at the new leader and 1 at the old", len(cs.brokers["new"].queue), len(cs.brokers["old"].queue))
	}
}
