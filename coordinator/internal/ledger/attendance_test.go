package ledger_test

import (
	"bytes"
	"slices"
	"testing"
	"time"

	"chunkline/coordinator/api"
	"chunkline/coordinator/api/wire"
	"chunkline/coordinator/internal/leader"
	"chunkline/coordinator/internal/ledger"
)

// crew is a leader and the workers that send it a heartbeat every second.
type crew struct {
	*driver
	running []string
}

func newCrew(t *testing.T, running ...string) *crew {
	c := &crew{newDriver(t), running}
	c.apply("", &wire.Op{Kind: &wire.Op_Upgrade{Upgrade: &wire.Upgrade{Version: wire.Version}}})
	c.runFor(time.Second)
	return c
}

func (c *crew) hear(beat *wire.Beat) {
	beat.Epoch = c.ledger.Terms().Epoch
	c.leader.Heartbeat(c.ledger, beat, c.now)
}

func (c *crew) runFor(d time.Duration) {
	for range d / time.Second {
		c.now = c.now.Add(time.Second)
		for _, id := range c.running {
			c.hear(&wire.Beat{Worker: id})
		}
		c.leader.Tick(c.ledger, c.now)
		if changed := c.leader.Attendance(c.ledger, c.now); changed != nil {
			c.commit(changed)
		}
	}
}

// elect begins a term on a node that has the ledger from a snapshot.
func (c *crew) elect() {
	restored, err := ledger.Restore(bytes.NewReader(snapshot(c, c.ledger)))
	if err != nil {
		c.Fatal(err)
	}
	c.ledger, c.leader = restored, leader.New(restored, c.now)
}

func (c *crew) shown() (s api.Status) {
	c.leader.ShowWorkers(c.ledger, &s, c.now)
	return s
}

// then runs just these workers until a lease has passed.
func (c *crew) then(running ...string) *crew {
	c.running = running
	c.runFor(lease + 2*time.Second)
	return c
}

func (c *crew) wantGone(when string, want ...string) {
	c.Helper()
	var got []string
	for _, w := range c.shown().GoneWorkers {
		got = append(got, w.ID)
	}
	if !slices.Equal(got, want) {
		c.Errorf("%s, these are gone: %q, want %q", when, got, want)
	}
}

func TestAGoneWorkerStaysUntilItIsReplacedOrDismissed(t *testing.T) {
	c := newCrew(t, "a-1", "a-2", "b-1", "c-1", "d-1")
	entries := len(c.entries)
	if c.runFor(time.Minute); len(c.entries) != entries {
		t.Errorf("running workers have cost %d log entries", len(c.entries)-entries)
	}
	c.hear(&wire.Beat{Worker: "d-1", Leaving: true})
	c.then("a-2", "b-1", "c-1").wantGone("after a clean stop and a crash", "a-1")
	c.then("a-1", "a-2", "b-1", "c-1").wantGone("after a frozen worker has thawed")
	c.then("a-2", "c-2").wantGone("after three have died and one has restarted", "a-1", "b-1")
	c.then("a-2", "c-2", "pod-1").wantGone("after a new pod has come", "b-1")
	if c.leader.Dismiss("a-2") || !c.leader.Dismiss("b-1") {
		t.Error("only a gone worker can be dismissed")
	}
	c.runFor(time.Second)

	c.elect()
	c.wantGone("just after an election")
	c.then("a-2", "c-2").wantGone("after a worker has died with the leader", "pod-1")
	c.elect()
	c.wantGone("under the next leader", "pod-1")
	c.running = []string{"a-2", "c-3"}
	c.runFor(5 * time.Second)
	c.elect()
	c.then("a-2", "c-3").wantGone("after a restart just before an election", "pod-1")
}

func TestTheLagIsKnownOnlyIfEveryPartitionHasACurrentReading(t *testing.T) {
	c := newCrew(t)
	read := func(worker string, readings ...*wire.Beat_Reading) {
		c.hear(&wire.Beat{Worker: worker, Partitions: 2, Readings: readings})
	}
	want := func(when, lag string) {
		t.Helper()
		if got := c.shown().Progress; got.String() != lag {
			t.Errorf("%s, the lag is %+v, want %s", when, got, lag)
		}
	}
	want("without a worker", "not known")
	read("a")
	want("before the group has given out partitions", "not known")
	read("a", &wire.Beat_Reading{Partition: 0})
	want("with one partition of two", "not known")
	read("b", &wire.Beat_Reading{Partition: 1})
	want("with both", "caught up")
	read("b", &wire.Beat_Reading{Partition: 1, EndUnknown: true})
	want("while Kafka is down", "not known")
	read("b", &wire.Beat_Reading{Partition: 1, Lag: 5})
	want("with a backlog", "behind by 5 records")
	c.now = c.now.Add(lease / 2)
	read("a", &wire.Beat_Reading{Partition: 0})
	want("while a worker is silent", "not known")
	read("a", &wire.Beat_Reading{Partition: 0}, &wire.Beat_Reading{Partition: 1, Lag: 1})
	want("once another has its partition", "behind by 1 record")
}

func TestAWaitingWorkerIsTheCauseUntilItJoins(t *testing.T) {
	c := newCrew(t).then()
	waits := &wire.Beat{Worker: "w", Waiting: "Kafka: it is down"}
	c.leader.Heartbeat(c.ledger, waits, c.now)
	const want = "worker w is waiting for Kafka: it is down"
	if problems := c.leader.Problems(c.ledger, c.shown(), "", c.now); !slices.Equal(problems, []string{want}) || c.leader.Outage(c.ledger, c.now) != want {
		t.Errorf("the problems are %q, and the outage is %q", problems, c.leader.Outage(c.ledger, c.now))
	}
	c.hear(&wire.Beat{Worker: "w"})
	c.leader.Heartbeat(c.ledger, waits, c.now) // it was delayed
	if s := c.shown(); len(s.Workers) != 1 || len(s.WaitingWorkers) != 0 {
		t.Errorf("after it has joined, the status is %+v", s)
	}
}
