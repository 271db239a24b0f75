package system

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"chunkline/deploy/testing/rig"
	"chunkline/source/envelope"
	"chunkline/source/event"
	"chunkline/source/kafka"
	"chunkline/source/roster"
)

// signedAs signs a site's record with a key that keygen has made.
func (p *pipeline) signedAs(kind envelope.Kind, key string, r *kgo.Record) *kgo.Record {
	private, err := envelope.ReadSigningKey(key + ".key")
	must(p.t, err)
	signer, err := envelope.NewSigner(private, "")
	must(p.t, err)
	kafka.AddHeaders(r, signer.SignAs(kind, r.Value))
	return r
}

func TestForgedReceiptsAndRosterEntriesDeleteNothing(t *testing.T) {
	p := start(t, rig.Config{Directory: true})
	must(t, p.CreateTopic(p.ctx, p.eventsTopic(), 1)) // so that the sender reads the receipts in their order
	events, rosterTopic := p.follow(p.eventsTopic()), roster.Topic(p.Topic)
	keyA, keyB, groupB := p.keygen("sign", "a"), p.keygen("sign", "b"), p.Group+"-b"
	p.receiveAs("a", "--sign-key", keyA+".key")
	// Site b once left everything out, and has signed entries that say so.
	b := p.receiveAs("b", "--sign-key", keyB+".key", "--exclude", "*")
	listed := p.awaitRoster(p.Group+"-a running", groupB+" running")
	idB := listed[1].ID
	must(t, b.Stop(stopLimit))
	replayed := slices.DeleteFunc(p.everything(rosterTopic), func(r *kgo.Record) bool { return string(r.Key) != idB })
	writeFile(t, p.Dir, "sites.yaml", fmt.Appendf(nil, "sites:\n- {name: a, id: %s, key: a.pub}\n- {name: b, id: %s, key: b.pub}\n", listed[0].ID, idB))

	outgoing := filepath.Join(p.Dir, "outgoing")
	writeFile(t, outgoing, "precious", []byte("the only copy"))
	writeFile(t, outgoing, "control", []byte("another"))
	watcher := p.plain("watch", outgoing, "--after", "delete", "--min-age", "100ms", "--closed-after", "100ms",
		"--trust", filepath.Join(p.Dir, "sites.yaml"), "--state-dir", filepath.Join(p.Dir, "journal"))
	receiptOfB := func(path string) *kgo.Record {
		g := p.awaitEvents(events, 1, event.TypePublished, path)[0].Data
		g.Site = idB
		value, err := json.Marshal(event.New(event.TypePublished, groupB, g))
		must(t, err)
		return &kgo.Record{Topic: p.eventsTopic(), Key: []byte(path), Value: value, Headers: []kgo.RecordHeader{{Key: "content-type", Value: []byte(event.ContentType)}}}
	}
	entryOfB := func() *kgo.Record {
		value, err := roster.Encode(roster.Entry{Site: idB, Group: groupB, Topic: p.Topic, Written: time.Now(), CaughtUp: true, Exclude: []string{"*"}})
		must(t, err)
		return &kgo.Record{Topic: rosterTopic, Key: []byte(idB), Value: value}
	}
	control := p.signedAs(envelope.KindEvent, keyB, receiptOfB("control"))
	moved := receiptOfB("precious")
	moved.Headers = control.Headers
	for _, r := range replayed {
		p.produce([]*kgo.Record{{Topic: rosterTopic, Key: r.Key, Value: r.Value, Headers: r.Headers}})
	}
	p.produce([]*kgo.Record{
		{Topic: rosterTopic, Key: []byte(idB)}, entryOfB(), p.signedAs(envelope.KindEntry, keyA, entryOfB()),
		receiptOfB("precious"), moved, p.signedAs(envelope.KindEvent, keyA, receiptOfB("precious")), p.signedAs(envelope.KindEntry, keyB, receiptOfB("precious")),
	})
	p.await("the watcher to tell of both kinds of forgery", func() error {
		if log := watcher.Stderr(); !strings.Contains(log, "ignoring a receipt that is not trusted") || !strings.Contains(log, "ignoring a record in the roster") {
			return errors.New(log)
		}
		return nil
	})
	awaitRemoval := func(name string) {
		p.await("the removal of "+name, func() error {
			if _, err := os.Stat(filepath.Join(outgoing, name)); !errors.Is(err, fs.ErrNotExist) {
				return errors.New(watcher.Stderr())
			}
			return nil
		})
	}
	// The same receipt with b's own signature counts, and comes after all the forgeries.
	p.produce([]*kgo.Record{control})
	awaitRemoval("control")
	fileHolds(t, outgoing, "precious", []byte("the only copy"))

	p.receiveAs("b", "--sign-key", keyB+".key")
	awaitRemoval("precious")
	fileHolds(t, p.Dir, "b/precious", []byte("the only copy"))
}
