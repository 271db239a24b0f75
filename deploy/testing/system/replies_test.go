package system

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"go.etcd.io/bbolt"

	"chunkline/deploy/testing/rig"
	"chunkline/source/event"
)

// sendAndWait runs send --wait without a time-out, so it ends only if it is answered.
func (p *pipeline) sendAndWait(status int, args ...string) string {
	p.t.Helper()
	result := p.run(status, "send", append(args, "--wait", "--chunk-size", "1000", "--state-dir", filepath.Join(p.Dir, "state"))...)
	return result.Stdout + result.Stderr
}

// forEachReceipt runs a test for files of one record and of several, with receipts from either kind of topic.
func (p *pipeline) forEachReceipt(test func(name string, flags ...string)) {
	for _, size := range []int{100, 2500} {
		for kind, flags := range map[string][]string{"shared": nil, "own": {"--reply-to", p.eventsTopic() + ".site"}} {
			name := fmt.Sprint(kind, size)
			writeFile(p.t, p.Dir, name, random(size))
			test(name, append(flags, name)...)
		}
	}
}

func TestSenderIsToldThatItsPathIsTooLongWithThePrefix(t *testing.T) {
	p := start(t, rig.Config{})
	p.addWorker("--dest", "s3://"+p.Bucket+"/"+strings.Repeat("d", 99))
	p.forEachReceipt(func(name string, flags ...string) {
		said := p.sendAndWait(1, append(flags, "--prefix", strings.Repeat(strings.Repeat("p", 99)+"/", 10))...)
		mentions(t, said, name, "below the destination's prefix the limit is 924")
	})
}

func TestSenderIsToldThatANewerVersionIsKnown(t *testing.T) {
	p := start(t, rig.Config{Workers: 1})
	p.forEachReceipt(func(name string, flags ...string) {
		// These are more than the ledger keeps of one path, and a clock may be this far ahead.
		var newest *rig.File
		for range 10 {
			newest = tiny(name)
			newest.Created = newest.Created.Add(30 * time.Minute)
			p.produce(newest.All(0))
		}
		p.arrives(newest)
		mentions(t, p.sendAndWait(1, flags...), name, "superseded by generation "+newest.ID)
		p.holds(name, newest.Data)
	})
}

// postdate has the sender date a path's next generation as a clock that is ahead would,
// since it dates each after the one in its journal.
func (p *pipeline) postdate(path string, ahead time.Duration) {
	p.t.Helper()
	journal, err := bbolt.Open(filepath.Join(p.Dir, "state", "send.db"), 0o600, nil)
	must(p.t, err)
	defer journal.Close()
	entry, err := json.Marshal(struct {
		Created time.Time `json:"created"`
		State   string    `json:"state"`
	}{time.Now().Add(ahead), "sent"})
	must(p.t, err)
	must(p.t, journal.Update(func(tx *bbolt.Tx) error { return tx.Bucket([]byte("topic/"+p.Topic)).Put([]byte(path), entry) }))
}

func TestSenderIsToldThatItsClockIsAhead(t *testing.T) {
	p := start(t, rig.Config{Workers: 1})
	writeFile(t, p.Dir, "first", nil)
	p.sendAndWait(0, "first")
	p.forEachReceipt(func(name string, flags ...string) {
		p.postdate(name, 2*time.Hour)
		mentions(t, p.sendAndWait(1, flags...), name, "more than 1h0m0s ahead of the coordinator's clock")
		p.deliver(tiny(name)) // the refused version supersedes nothing
	})
	p.awaitMetric(p.leader().Server, "chunkline_generations_total", "failed", 4)
}

func TestMissingReplyTopicAffectsOnlyItsCopies(t *testing.T) {
	p := start(t, rig.Config{Workers: 1})
	missing, site := p.eventsTopic()+".missing", p.eventsTopic()+".site"
	must(t, p.CreateTopic(p.ctx, site, 1))
	everyones, sites := p.follow(p.eventsTopic()), p.follow(site)
	lost, other := tiny("lost"), tiny("other")
	lost.ReplyTo, other.ReplyTo = missing, site

	p.produce(lost.All(0))
	p.awaitEvents(everyones, 1, event.TypePublished, lost.Path)
	p.produce(other.All(0))
	p.awaitEvents(sites, 1, event.TypePublished, other.Path)
	worker := p.Workers()[0]
	p.awaitOutput(worker.Process, 1, "receipts were not sent")
	mentions(t, worker.Stderr(), missing, "UNKNOWN_TOPIC_OR_PARTITION")
	if s := p.told(); len(s.Problems) > 0 || len(everyones.about(event.TypePublished, lost.Path)) != 1 {
		t.Errorf("got the problems %q and the events %+v, want none and no repeat", s.Problems, everyones.all())
	}
	if topics, err := p.Admin.ListTopics(p.ctx); err != nil || topics.Has(missing) {
		t.Errorf("the worker has created the topic (error: %v)", err)
	}
}
