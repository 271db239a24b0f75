package source_test

import (
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"
	"go.etcd.io/bbolt"

	"chunkline/source"
	"chunkline/source/event"
)

// publishedEarlier writes the file "f", and journals that have its receipt in an entry of version 3, which names
// no cluster.
func (r *answering) publishedEarlier(topicID [16]byte) (data []byte) {
	data = r.write("f", 10)
	var stat syscall.Stat_t
	r.must(syscall.Stat(r.local("f"), &stat))
	sum := sha256.Sum256(data)
	entry := fmt.Appendf(nil, `{"version":3,"created":"2026-01-01T00:00:00Z","id":"OLD","state":"sent",
		"stamp":{"size":10,"mtime":%d,"mtime_ns":%d,"ctime_ns":%d,"inode":%d,"mode":%d},"topic_id":"%x",
		"source":"tester","chunk_size":1000,"stripe":1,"lane":0,"sha256":%q,"published":["a"]}`,
		stat.Mtim.Sec, stat.Mtim.Nsec, stat.Ctim.Nano(), stat.Ino, stat.Mode&0o777, topicID, base64.StdEncoding.EncodeToString(sum[:]))
	for _, name := range []string{"watch.db", "send.db"} {
		db, err := bbolt.Open(filepath.Join(r.cfg.StateDir, name), 0o600, nil)
		r.must(err)
		r.must(errors.Join(db.Update(func(tx *bbolt.Tx) error {
			bucket, err := tx.CreateBucket([]byte("topic/" + topic))
			if err != nil {
				return err
			}
			return bucket.Put([]byte("f"), entry)
		}), db.Close()))
	}
	return data
}

// sendsNothingAgain expects that neither Send with Changed nor a watcher sends the file "f".
func (r *answering) sendsNothingAgain() {
	r.Helper()
	r.sendChanged()
	watcher := r.watchWith(source.WatchConfig{Resends: 1})
	r.sendMarker()
	r.must(watcher.stop())
	sent, _ := r.reported()
	r.equal("sent", sent, "marker")
	r.must(syscall.Unlink(r.local("marker")))
	r.results = nil
}

func TestOlderReceiptOfThisTopicCounts(t *testing.T) {
	r := newAnswering(t)
	r.publishedEarlier(r.kafka.TopicInfo(topic).TopicID)
	r.sendsNothingAgain()
	r.watchWith(source.WatchConfig{After: source.Delete})
	r.awaitGone("f")
}

func TestOlderReceiptOfAnotherTopicDoesNotCount(t *testing.T) {
	r := newAnswering(t)
	data := r.publishedEarlier([16]byte{1})
	r.sendChanged("f")
	r.watchWith(source.WatchConfig{After: source.Delete})
	r.sent(2)
	r.expect(r.received()["f"], data, data)
}

func TestOlderReceiptOfUnknownOriginSparesAResendButRemovesNothing(t *testing.T) {
	r := newAnswering(t)
	r.withoutTopicIDs()
	data := r.publishedEarlier([16]byte{})
	r.sendsNothingAgain()

	r.watchWith(source.WatchConfig{After: source.Delete})
	again := r.sent(1)
	r.expect(r.received()["f"], data)
	r.awaitListing("f")
	r.tell(0, event.TypePublished, "a", again)
	r.awaitGone("f")
}

func TestOlderReceiptOfUnknownOriginCountsForOneClusterOnly(t *testing.T) {
	r := newAnswering(t)
	r.withoutTopicIDs()
	data := r.publishedEarlier([16]byte{})
	r.sendsNothingAgain()

	r.switchKafka(kfake.ClusterID("second"))
	r.sendChanged("f")
	r.watchAll()
	r.sent(2)
	r.expect(r.received()["f"], data, data)
}
