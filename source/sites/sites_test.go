package sites

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"chunkline/source/envelope"
	"chunkline/source/kafka"
	"chunkline/source/roster"
	"chunkline/source/trust"
)

var (
	discard = slog.New(slog.DiscardHandler)
	a, b, c = strings.Repeat("a", 26), strings.Repeat("b", 26), strings.Repeat("c", 26)
)

// world is a broker whose chunk topic is "files".
type world struct {
	*testing.T
	ctx     context.Context
	cluster *kfake.Cluster
	options []kgo.Opt
	writer  *Writer
	dir     string
}

func newWorld(t *testing.T) *world {
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	w := &world{T: t, ctx: ctx, dir: t.TempDir()}
	var err error
	w.cluster, err = kfake.NewCluster(kfake.NumBrokers(1))
	w.must(err)
	t.Cleanup(w.cluster.Close)
	w.options = []kgo.Opt{kgo.SeedBrokers(w.cluster.ListenAddrs()...), kgo.ProducerBatchCompression(kgo.ZstdCompression()), kgo.ProducerBatchMaxBytes(16 << 20)}
	w.writer, err = NewWriter(w.options, "files", nil)
	w.must(err)
	t.Cleanup(w.writer.Close)
	return w
}

func (w *world) must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w *world) reader(trusted *trust.SiteFile) *Reader {
	r, err := NewReader(Config{Kafka: w.options, Topic: "files", Trust: trusted, Log: discard})
	w.must(err)
	w.Cleanup(r.Close)
	return r
}

func entry(site, group string, age time.Duration) roster.Entry {
	return roster.Entry{Site: site, Group: group, Topic: "files", Written: time.Now().Add(-age), Dest: group}
}

func (w *world) record(e roster.Entry, signer *envelope.Signer, kind envelope.Kind) *kgo.Record {
	value, err := roster.Encode(e)
	w.must(err)
	r := &kgo.Record{Key: []byte(e.Site), Value: value}
	if signer != nil {
		kafka.AddHeaders(r, signer.SignAs(kind, value))
	}
	return r
}

func (w *world) produce(records ...*kgo.Record) {
	w.Helper()
	for _, r := range records {
		w.must(w.writer.produce(w.ctx, r))
	}
}

func summary(r roster.Roster) string {
	words := []string{[]string{"unknown", "read", "no topic", "denied"}[r.Access]}
	for _, e := range r.Sites {
		words = append(words, e.Site[:1]+"="+e.Dest)
	}
	return strings.Join(words, " ")
}

func (w *world) next(r *Reader, want string) roster.Roster {
	w.Helper()
	got, err := r.Next(w.ctx)
	if err != nil || summary(got) != want {
		w.Fatalf("got %q and %v, want %q", summary(got), err, want)
	}
	return got
}

func (w *world) reaches(r *Reader, want string) {
	w.Helper()
	for got := (roster.Roster{}); summary(got) != want; {
		var err error
		got, err = r.Next(w.ctx)
		w.must(err)
	}
}

func TestAReaderTellsAMissingTopicFromAnEmptyAndAForbiddenOne(t *testing.T) {
	w := newWorld(t)
	r := w.reader(nil)
	w.next(r, "no topic")
	w.must(w.writer.Create(w.ctx, discard))
	w.must(w.writer.CheckPolicy(w.ctx))
	w.next(r, "read")
	w.must(w.writer.Write(w.ctx, entry(a, "first", time.Hour)))
	if got := w.next(r, "read a=first"); !got.Sites[0].Live(time.Now()) {
		t.Error("a site whose clock is behind counts as silent")
	}
	w.must(w.writer.Forget(w.ctx, a))
	w.next(r, "read")
	for _, request := range []kmsg.Key{kmsg.Fetch, kmsg.Metadata} { // with and without the Describe ACL
		w.cluster.Fault(kfake.Fault{Keys: []kmsg.Key{request}, Err: kerr.TopicAuthorizationFailed, Count: -1})
		w.next(w.reader(nil), "denied")
	}
}

func TestAnOutageIsNotTakenForAnEmptyRoster(t *testing.T) {
	w := newWorld(t)
	w.must(w.writer.Create(w.ctx, discard))
	w.must(w.writer.Write(w.ctx, entry(a, "first", 0)))
	for _, failure := range []*kerr.Error{kerr.NotLeaderForPartition, kerr.UnknownTopicOrPartition} {
		w.cluster.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Fetch}, Err: failure, Count: 2})
		w.next(w.reader(nil), "read a=first")
	}
}

func TestJunkAndALongTailHideNoSite(t *testing.T) {
	w := newWorld(t)
	w.must(w.writer.Create(w.ctx, discard))
	w.produce(&kgo.Record{Value: []byte("deleted")}, w.record(entry(a, "silent", 0), nil, ""))
	var first kadm.Offsets
	first.AddOffset("files.sites", 0, 1, -1)
	_, err := kadm.NewClient(w.writer.client).DeleteRecords(w.ctx, first)
	w.must(err)
	busy := entry(b, "busy", 0)
	busy.Include = []string{strings.Repeat("x", 800<<10)} // so that the tail takes several fetches
	for i := range 45 {
		busy.Dest = fmt.Sprint(i)
		w.produce(w.record(busy, nil, ""))
	}
	moved, foreign := w.record(entry(c, "moved", 0), nil, ""), entry(c, "foreign", 0)
	moved.Key, foreign.Topic = []byte(a), "other"
	w.produce(moved, w.record(foreign, nil, ""), &kgo.Record{Key: []byte(a), Value: []byte("{")}, &kgo.Record{},
		&kgo.Record{Key: []byte(b), Value: bytes.Repeat([]byte{0}, 2*maxBatch)})
	w.next(w.reader(nil), "read a=silent b=44")
}

func TestARunningReaderKeepsASilentSiteThroughARecreatedTopic(t *testing.T) {
	w := newWorld(t)
	w.must(w.writer.Create(w.ctx, discard))
	w.produce(w.record(entry(a, "silent", 0), nil, ""), w.record(entry(b, "old", 0), nil, ""))
	r := w.reader(nil)
	w.next(r, "read a=silent b=old")
	_, err := kadm.NewClient(w.writer.client).DeleteTopic(w.ctx, "files.sites")
	w.must(err)
	w.must(w.writer.Create(w.ctx, discard))
	w.writer.Reset()
	w.must(w.writer.Write(w.ctx, entry(b, "new", 0)))
	w.reaches(r, "read a=silent b=new")
}

func TestNoRosterIsCreatedWithoutCompaction(t *testing.T) {
	for refused, created := range map[string]bool{"segment.ms": true, policyKey: false} {
		t.Run(refused, func(t *testing.T) {
			w := newWorld(t)
			w.cluster.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.CreateTopics}, Err: kerr.PolicyViolation, Count: -1, When: func(r kmsg.Request) bool {
				return strings.Contains(fmt.Sprint(r.(*kmsg.CreateTopicsRequest).Topics[0].Configs), refused)
			}})
			err := w.writer.Create(w.ctx, discard)
			if (err == nil) != created || (w.cluster.TopicInfo("files.sites") != nil) != created || errors.Is(w.writer.CheckPolicy(w.ctx), ErrNotCompacted) {
				t.Errorf("got %v", err)
			}
		})
	}
}

func (w *world) newSigner(name string) *envelope.Signer {
	public, private, _ := ed25519.GenerateKey(nil) // it cannot fail
	der, err := x509.MarshalPKIXPublicKey(public)
	w.must(err)
	w.must(os.WriteFile(filepath.Join(w.dir, name+".pub"), pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: der}), 0o600))
	signer, err := envelope.NewSigner(private, "")
	w.must(err)
	return signer
}

func TestUnderTrustOnlyASitesOwnLatestEntryCounts(t *testing.T) {
	w := newWorld(t)
	w.must(w.writer.Create(w.ctx, discard))
	keyA, keyB, keyC, name := w.newSigner("a"), w.newSigner("b"), w.newSigner("c"), filepath.Join(w.dir, "trust.yaml")
	text := fmt.Sprintf("sites:\n- {name: berlin, id: %s, key: a.pub}\n- {name: oslo, id: %s, key: b.pub}\n", a, b)
	w.must(os.WriteFile(name, []byte(text), 0o600))
	trusted, err := trust.OpenSites(name, discard)
	w.must(err)
	forgeries := func() {
		altered := w.record(entry(a, "signed", 0), keyA, envelope.KindEntry)
		altered.Value = bytes.ReplaceAll(altered.Value, []byte("signed"), []byte("altered"))
		w.produce(
			w.record(entry(a, "unsigned", 0), nil, ""),
			w.record(entry(a, "by another site", 0), keyB, envelope.KindEntry),
			w.record(entry(a, "by a stranger", 0), keyC, envelope.KindEntry),
			w.record(entry(a, "signed as an event", 0), keyA, envelope.KindEvent),
			altered, &kgo.Record{Key: []byte(a)},
			w.record(entry(a, "replayed", 2*time.Hour), keyA, envelope.KindEntry))
	}
	w.produce(w.record(entry(a, "true", time.Hour), keyA, envelope.KindEntry), w.record(entry(c, "later", 0), keyC, envelope.KindEntry))
	forgeries()
	r := w.reader(trusted)
	if got := w.next(r, "read a=true"); !got.Signed || len(got.Trusted) != 2 || got.Sites[0].Group != "berlin" || got.Sites[0].Live(time.Now()) {
		t.Errorf("got %+v", got)
	}
	forgeries()
	w.produce(w.record(entry(b, "true", 0), keyB, envelope.KindEntry))
	w.next(r, "read a=true b=true")

	w.must(os.WriteFile(name, fmt.Appendf(nil, "sites:\n- {name: berlin, id: %s, key: a.pub}\n- {name: rome, id: %s, key: c.pub}\n", a, c), 0o600))
	trusted.Reload()
	w.next(r, "read a=true c=later")
}

func TestAnAbandonedWriteDoesNotFailTheNext(t *testing.T) {
	w := newWorld(t)
	w.must(w.writer.Create(w.ctx, discard))
	// The first write is refused once, and is given up while it waits for its second attempt.
	abandoned, abandon := context.WithCancel(w.ctx)
	w.cluster.ControlKey(kmsg.Produce.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		abandon()
		topic, refusal := request.(*kmsg.ProduceRequest).Topics[0], request.ResponseKind().(*kmsg.ProduceResponse)
		refusal.Topics = []kmsg.ProduceResponseTopic{{
			Topic: topic.Topic, TopicID: topic.TopicID, Partitions: []kmsg.ProduceResponseTopicPartition{{ErrorCode: kerr.NotLeaderForPartition.Code}},
		}}
		return refusal, nil, true
	})
	if err := w.writer.Write(abandoned, entry(a, "running", 0)); !errors.Is(err, context.Canceled) {
		t.Fatalf("the abandoned write ended with %v", err)
	}
	w.must(w.writer.Write(w.ctx, entry(a, "stopped", 0)))
	w.next(w.reader(nil), "read a=stopped")
}
