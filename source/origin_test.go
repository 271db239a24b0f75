package source_test

import (
	"os"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kversion"

	"chunkline/source"
	"chunkline/source/event"
)

// switchKafka points the sender and the pipelines at a new cluster, and forgets what was reported.
func (r *answering) switchKafka(opts ...kfake.Opt) {
	r.startKafka(append(opts, kfake.SeedTopics(partitions, topic), kfake.SeedTopics(1, eventsTopic))...)
	r.cfg.Kafka = append(slices.Clip(r.cfg.Kafka), kgo.SeedBrokers(r.kafka.ListenAddrs()...))
	r.connect()
	r.results, r.receipts = nil, nil
}

// withoutTopicIDs makes the brokers look like those before Kafka 2.8.
func (r *answering) withoutTopicIDs() {
	r.cfg.Kafka = append(slices.Clip(r.cfg.Kafka), kgo.MaxVersions(kversion.V2_7_0()))
}

// forEachNewTopic runs a test for each way in which a topic's name can come to mean another topic.
func forEachNewTopic(t *testing.T, test func(r *answering, change func())) {
	t.Run("another cluster with the same id", func(t *testing.T) {
		r := newAnswering(t)
		test(r, func() { r.switchKafka() })
	})
	t.Run("another cluster without topic ids", func(t *testing.T) {
		r := newAnswering(t)
		r.withoutTopicIDs()
		test(r, func() { r.switchKafka(kfake.ClusterID("second")) })
	})
	t.Run("created again", func(t *testing.T) {
		r := newAnswering(t)
		test(r, func() {
			r.recreateTopic("1000000")
			r.results, r.receipts = nil, nil
		})
	})
}

// watchUntilPublished runs a watcher that keeps its files, until group "a" has published n of them.
func (r *answering) watchUntilPublished(n int) {
	r.Helper()
	watcher := r.watchWith(source.WatchConfig{Resends: 1})
	for i := range n {
		r.tell(0, event.TypePublished, "a", r.sent(i+1))
	}
	r.receipt(n)
	r.must(watcher.stop())
}

func TestWatchRemovesNothingOnAnotherTopicsReceipt(t *testing.T) {
	forEachNewTopic(t, func(r *answering, change func()) {
		data := r.write("f", 10)
		r.watchUntilPublished(1)
		change()
		r.watchWith(source.WatchConfig{After: source.Delete})
		r.await("the file to be sent or to go", func() bool { return !r.exists("f") || len(r.received()) > 0 })
		r.expect(r.received()["f"], data)
		if !r.exists("f") {
			r.Fatal("the file went before the new topic gave a receipt")
		}
		r.tell(0, event.TypePublished, "a", r.sent(1))
		r.awaitGone("f")
	})
}

func TestWatchPutsBackWhatItWasRemovingForAnotherTopic(t *testing.T) {
	r := newAnswering(t)
	data := r.write("f", 10)
	r.watchUntilPublished(1)
	r.must(os.Rename(r.local("f"), r.local(".chunkline-"+r.sent(1).ID)))
	r.switchKafka()
	r.watchWith(source.WatchConfig{After: source.Delete})
	r.sent(1)
	r.awaitListing("f")
	r.expect(r.received()["f"], data)
}

func TestIdleWatchSendsItsFilesToATopicThatIsCreatedAgain(t *testing.T) {
	r := newRig(t)
	data := r.write("f", 10)
	r.watchAll()
	r.awaitSent(1)
	r.recreateTopic("1000000")
	r.awaitSent(2)
	r.expect(r.received()["f"], data)
}

func TestChangedSendsInFullToAnotherTopic(t *testing.T) {
	forEachNewTopic(t, func(r *answering, change func()) {
		r.cfg.Delta, r.cfg.ChunkSize = true, 1000
		data := r.write("f", 5000)
		r.sendChanged("f")
		r.sendChanged()
		change()
		r.sendChanged("f")
		r.expect(r.received()["f"], data) // which recipes would not match
		r.sendChanged()
	})
}

func TestMarkerWaitsForTheNewTopicsReceipts(t *testing.T) {
	forEachNewTopic(t, func(r *answering, change func()) {
		r.cfg.Last = []string{"_SUCCESS"}
		r.write("f", 10)
		r.watchUntilPublished(1)
		change()
		r.write("_SUCCESS", 0)
		r.watchWith(source.WatchConfig{})
		r.await("the marker to be held", func() bool { return r.logged("the marker is held back") })
		r.answer(event.TypePublished, 0, "f")
		r.answer(event.TypePublished, 1, "_SUCCESS")
	})
}
