package source_test

import (
	"context"
	"errors"
	"net/netip"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"chunkline/source/internal/journal"
	"chunkline/source/internal/model"
)

func (r *rig) sendAll() job { return r.send(r.dir) }

// rewrite gives a file other bytes under the same size and modification time.
func (r *rig) rewrite(name string) []byte {
	info, err := os.Stat(r.local(name))
	r.must(err)
	data := r.write(name, int(info.Size()))
	r.must(os.Chtimes(r.local(name), time.Time{}, info.ModTime()))
	return data
}

func (r *rig) recreateTopic(limit string) {
	r.must(r.kafka.DeleteTopic(topic))
	r.must(r.kafka.CreateTopic(topic, 2, map[string]string{"max.message.bytes": limit}))
}

func TestInterruptedSendResumes(t *testing.T) {
	r := newRig(t)
	data, first, release := r.stall("f", r.sendAll)
	if err := first.stop(); !errors.Is(err, context.Canceled) {
		t.Fatalf("got %v, want cancellation", err)
	}
	release()
	r.cfg.Memory = 0 // a new generation would now have other chunks
	r.must(r.sendAll().wait())

	g := r.expect(r.received()["f"], data)
	times := 0
	for _, rec := range g.records {
		if rec.Index == 0 {
			times++
		}
	}
	if times != 1 {
		t.Errorf("the acknowledged first chunk was sent %d times", times)
	}
}

func TestChangeWhileStoppedCancels(t *testing.T) {
	r := newRig(t)
	_, first, release := r.stall("f", r.sendAll)
	r.mentions(first.stop(), "canceled")
	release()
	data := r.rewrite("f")
	r.must(r.sendAll().wait())
	r.expect(r.received()["f"], nil, data)
}

func TestChangeWhileReadingCancels(t *testing.T) {
	for name, change := range map[string]func(*rig){
		"appended":    func(r *rig) { r.must(os.Truncate(r.local("f"), 5<<20)) },
		"truncated":   func(r *rig) { r.must(os.Truncate(r.local("f"), 10)) },
		"overwritten": func(r *rig) { r.rewrite("f") },
		"removed":     func(r *rig) { r.must(os.Remove(r.local("f"))) },
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			other := r.write("g", 10)
			_, sender, release := r.stall("f", r.sendAll)
			change(r)
			release()
			r.mentions(sender.wait(), "1 of 2")
			received := r.received()
			r.expect(received["f"], nil)
			r.expect(received["g"], other)
		})
	}
}

func TestCreatedRisesWhenTheClockStepsBack(t *testing.T) {
	r := newRig(t)
	ahead := time.Now().Add(30 * time.Minute)
	j, err := journal.OpenShared(t.Context(), filepath.Join(r.cfg.StateDir, "send.db"), topic, r.cfg.Log)
	r.must(err)
	r.must(j.Update(t.Context(), []string{"f"}, func(int, model.Entry) model.Entry {
		return model.Entry{Path: "f", Created: ahead, ID: "earlier", State: model.Sent}
	}))
	var contents [][]byte
	for range 3 {
		contents = append(contents, r.write("f", 10))
		r.must(r.sendAll().wait())
	}
	generations := r.received()["f"]
	r.expect(generations, contents...)
	for _, g := range generations {
		if !g.Created.After(ahead) {
			t.Errorf("created %v follows %v", g.Created, ahead)
		}
		ahead = g.Created
	}
}

func TestOutageIsWaitedOut(t *testing.T) {
	for name, stopped := range map[string]bool{"by one sender": false, "across a restart": true} {
		t.Run(name, func(t *testing.T) {
			disk := kfake.DataDir(t.TempDir())
			r := newRig(t, disk)
			data, sender, _ := r.stall("f", r.sendAll)
			port := netip.MustParseAddrPort(r.kafka.ListenAddrs()[0]).Port()
			r.kafka.Close()
			r.await("word of the outage", func() bool { return r.logged("waiting for Kafka") })
			if stopped {
				r.mentions(sender.stop(), "canceled")
				sender = r.sendAll()
			}
			r.startKafka(disk, kfake.Ports(int(port)))
			r.must(sender.wait())
			r.expect(r.received()["f"], data)
		})
	}
}

func TestSendFailsIfTheTopicIsMadeAgain(t *testing.T) {
	r := newRig(t)
	other := r.write("g", 2<<20) // waits behind f
	data, sender, release := r.stall("f", r.sendAll)
	r.recreateTopic("50000")
	release()
	r.mentions(sender.wait(), "2 of 2", `"files" was deleted`)
	_, failed := r.reported()
	r.equal("failed", failed, "f", "g")

	r.must(r.sendAll().wait())
	received := r.received()
	r.expect(received["f"], nil, data)
	r.expect(received["g"], other)
}

func TestSendFailsIfItMayNotWrite(t *testing.T) {
	r := newRig(t)
	r.kafka.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Err: kerr.TopicAuthorizationFailed, Count: -1})
	r.write("f", 10)
	if err := r.sendAll().wait(); !errors.Is(err, kerr.TopicAuthorizationFailed) {
		t.Errorf("got %v, want Kafka's refusal", err)
	}
	_, failed := r.reported()
	r.equal("failed", failed, "f")
}
