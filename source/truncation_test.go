package source_test

import (
	"errors"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"chunkline/source"
	"chunkline/source/event"
)

// elect gives every partition a new leader, which says that the old one's records end at
// the given offset. They stay readable, so that a test can see what was sent twice.
func (r *rig) elect(end int64) { r.electAt(0, end, 0) }

// electAt is elect for a leader that lacks so many epochs, up to the one that it is asked for.
func (r *rig) electAt(broker int32, end int64, lacks int32) {
	r.kafka.ControlKey(kmsg.OffsetForLeaderEpoch.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		r.kafka.KeepControl()
		asked := request.(*kmsg.OffsetForLeaderEpochRequest)
		response := asked.ResponseKind().(*kmsg.OffsetForLeaderEpochResponse)
		for _, t := range asked.Topics {
			answer := kmsg.OffsetForLeaderEpochResponseTopic{Topic: t.Topic}
			for _, p := range t.Partitions {
				answer.Partitions = append(answer.Partitions, kmsg.OffsetForLeaderEpochResponseTopicPartition{Partition: p.Partition, LeaderEpoch: p.LeaderEpoch - lacks, EndOffset: end})
			}
			response.Topics = append(response.Topics, answer)
		}
		return response, nil, true
	})
	for partition := range int32(partitions) {
		for range 2 { // a single step under one leader is no election
			r.must(r.kafka.MoveTopicPartition(topic, partition, broker))
		}
	}
}

// firstChunks counts how often a path's only generation was sent from its start.
func (r *rig) firstChunks(path string, data []byte) (n int) {
	r.Helper()
	for _, record := range r.expect(r.received()[path], data).records {
		if record.Index == 0 {
			n++
		}
	}
	return n
}

func TestWatchSendsAgainWhatKafkaLostBeforeItsReceipt(t *testing.T) {
	r := newAnswering(t)
	r.cfg.ChunkSize = 1000
	published := r.write("published", 2500)
	r.watchWith(source.WatchConfig{Resends: 1})
	r.tell(0, event.TypePublished, "a", r.sent(1))
	r.receipt(1)
	unread := r.write("unread", 2500)
	r.sent(2)

	r.elect(0)
	if again := r.sent(3); again.ID != r.sent(2).ID || !r.logged("Kafka has lost\" files=1") {
		t.Errorf("got %+v again, want the one generation without a receipt, and a warning", again)
	}
	if a, b := r.firstChunks("published", published), r.firstChunks("unread", unread); a != 1 || b != 2 {
		t.Errorf("the files were sent %d and %d times, want 1 and 2", a, b)
	}
}

func TestRestartedWatchSendsAgainWhatKafkaLost(t *testing.T) {
	r := newRig(t)
	data := r.write("f", 10)
	watcher := r.watch(quiet)
	r.awaitSent(1)
	r.must(watcher.stop())

	r.elect(0)
	r.watch(quiet)
	if r.awaitSent(2); r.firstChunks("f", data) != 2 {
		t.Error("the file was not sent again")
	}
}

func TestResumeAfterAnElection(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		end   int64
		sends int
	}{"clean": {1 << 20, 1}, "unclean": {0, 2}} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			data, sender, release := r.stall("f", func() job { return r.send(r.dir) })
			r.mentions(sender.stop(), "canceled")
			release()
			r.elect(c.end)
			r.must(r.send(r.dir).wait())
			if got := r.firstChunks("f", data); got != c.sends {
				t.Errorf("the first chunk was sent %d times, want %d", got, c.sends)
			}
		})
	}
}

func TestWaitEndsWhenKafkaLosesTheRecords(t *testing.T) {
	t.Parallel()
	for name, elect := range map[string]func(*rig){
		"a shorter log":                       func(r *rig) { r.elect(0) },
		"an earlier leader with a longer log": func(r *rig) { r.electAt(0, 1000, 1) },
	} {
		t.Run(name, func(t *testing.T) {
			r := newAnswering(t)
			r.cfg.Wait = true
			r.write("f", 10)
			sender := r.send(r.dir)
			r.sent(1)
			elect(r.rig)
			r.mentions(sender.wait(), "1 of 1 files not published", "has lost records that it had acknowledged")
		})
	}
}

// Azure Event Hubs is such a broker.
func TestBrokerWithoutDescribeConfigsGetsRequestsUnderAMegabyte(t *testing.T) {
	versions := kversion.Stable()
	versions.SetMaxKeyVersion(kmsg.DescribeConfigs.Int16(), -1)
	r := newRig(t, kfake.MaxVersions(versions))
	var mu sync.Mutex
	var largest int
	r.kafka.ControlKey(kmsg.Produce.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		mu.Lock()
		defer mu.Unlock()
		largest = max(largest, len(request.AppendTo(nil)))
		return nil, nil, false
	})
	data := r.write("f", 5<<20)
	r.must(r.send(r.dir).wait())
	r.expect(r.received()["f"], data)
	mu.Lock()
	defer mu.Unlock()
	if largest > 1_000_000 || largest < 500_000 {
		t.Errorf("the largest request had %d bytes", largest)
	}
}

func TestAcknowledgementThatAnElectionOvertakesKeepsItsEpoch(t *testing.T) {
	r := newAnswering(t)
	_, _, err := r.kafka.AddNode(1, 0)
	r.must(err)
	for partition := range int32(partitions) { // adding a broker shuffles them
		r.must(r.kafka.MoveTopicPartition(topic, partition, 0))
	}
	var produces atomic.Int32
	// The first attempt breaks its connection. The election comes before the metadata for which the sender then asks.
	r.kafka.ControlKey(kmsg.Produce.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
		if r.kafka.KeepControl(); produces.Add(1) == 1 {
			return nil, errors.New("cut"), true
		}
		return nil, nil, false
	})
	elect := sync.OnceFunc(func() { r.electAt(1, 0, 0) })
	r.kafka.ControlKey(kmsg.Metadata.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
		if produces.Load() > 1 {
			r.kafka.SleepControl(elect)
		}
		return nil, nil, false
	})
	r.cfg.Wait = true
	r.write("f", 10)
	r.mentions(r.send(r.dir).wait(), "has lost records that it had acknowledged")
}
