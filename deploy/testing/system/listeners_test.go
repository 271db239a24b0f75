package system

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"chunkline/coordinator/api"
	"chunkline/source/event"
)

// eventLog is the events that have reached a topic or a webhook, repeats included.
type eventLog struct {
	mu     sync.Mutex
	events []event.Event
}

func (l *eventLog) add(e event.Event) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.events = append(l.events, e)
}

func (l *eventLog) all() []event.Event {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.events)
}

func (l *eventLog) about(kind event.Type, path string) []event.Event {
	return slices.DeleteFunc(l.all(), func(e event.Event) bool { return e.Type != kind || e.Subject != path })
}

// awaitEvents waits for at least n events of a type about a path.
func (p *pipeline) awaitEvents(l *eventLog, n int, kind event.Type, path string) (events []event.Event) {
	p.t.Helper()
	p.await(fmt.Sprintf("%d of %s about %q", n, kind, path), func() error {
		if events = l.about(kind, path); len(events) < n {
			return fmt.Errorf("there are %d", len(events))
		}
		return nil
	})
	return events
}

func distinctIDs(events []event.Event) int {
	ids := map[string]bool{}
	for _, e := range events {
		ids[e.ID] = true
	}
	return len(ids)
}

func (p *pipeline) eventsTopic() string { return p.Topic + ".events" }

// follow reads a topic of events from its start until the test ends. It runs the checks on each
// event as soon as it comes.
func (p *pipeline) follow(topic string, checks ...func(event.Event) error) *eventLog {
	p.t.Helper()
	client, err := p.KafkaClient(kgo.ConsumeTopics(topic))
	must(p.t, err)
	ctx, cancel := context.WithCancel(p.ctx)
	var log eventLog
	var reading sync.WaitGroup
	reading.Go(func() {
		for ctx.Err() == nil {
			for r := range client.PollFetches(ctx).RecordsAll() {
				e, err := event.Decode(r.Value)
				r.Headers = slices.DeleteFunc(r.Headers, func(h kgo.RecordHeader) bool { return strings.HasPrefix(h.Key, "sign.") })
				if string(r.Key) != e.Subject || len(r.Headers) != 1 || string(r.Headers[0].Value) != event.ContentType {
					err = errors.Join(err, fmt.Errorf("its key is %q and its headers are %q", r.Key, r.Headers))
				}
				for _, check := range checks {
					err = errors.Join(err, check(e))
				}
				if err != nil && ctx.Err() == nil {
					p.t.Errorf("event %s: %v", r.Value, err)
				}
				log.add(e)
			}
		}
	})
	p.t.Cleanup(func() {
		cancel()
		reading.Wait()
		client.Close()
	})
	return &log
}

// readable checks that a published event's object is there, and of its size.
func (p *pipeline) readable(e event.Event) error {
	if e.Type != event.TypePublished {
		return nil
	}
	data, err := p.Read(p.ctx, e.Subject)
	if err == nil && int64(len(data)) != *e.Data.Size {
		return fmt.Errorf("the object has %d bytes", len(data))
	}
	return err
}

// hook receives webhooks. It fails the test on one that is not signed with its key.
type hook struct {
	eventLog
	url string
	key []byte
}

// answer gives a webhook's status. It may block until ctx ends, when the worker has hung up.
// Attempts are counted for each path, from 1.
type answer func(ctx context.Context, path string, attempt int) int

func accept(context.Context, string, int) int { return http.StatusNoContent }

func newHook(t *testing.T, respond answer) *hook { return newKeyedHook(t, random(32), respond) }

func newKeyedHook(t *testing.T, key []byte, respond answer) *hook {
	h := &hook{key: key}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		if err != nil {
			return // its worker was killed
		}
		id, mac := r.Header.Get("Webhook-Id"), hmac.New(sha256.New, h.key)
		fmt.Fprintf(mac, "%s.%s.%s", id, r.Header.Get("Webhook-Timestamp"), body)
		e, err := event.Decode(body)
		if err != nil || e.ID != id || r.Header.Get("Webhook-Signature") != "v1,"+base64.StdEncoding.EncodeToString(mac.Sum(nil)) {
			t.Errorf("a webhook does not verify: %v, %s (error: %v)", r.Header, body, err)
		}
		h.add(e)
		if status := respond(r.Context(), e.Subject, len(h.runs(e.Subject))); status/100 != 2 {
			http.Error(w, "no room for "+e.Subject, status)
		}
	}))
	t.Cleanup(server.Close)
	h.url = server.URL
	return h
}

func (h *hook) secret() string { return "whsec_" + base64.StdEncoding.EncodeToString(h.key) }

func (h *hook) flags(more ...string) []string {
	return append([]string{"--on-published-webhook", h.url, "--webhook-secret", h.secret()}, more...)
}

func (h *hook) runs(path string) []event.Event { return h.about(event.TypePublished, path) }

// told waits until every event has reached Kafka and every executor has succeeded.
func (p *pipeline) told() api.Status {
	p.t.Helper()
	return p.awaitStatus("events and executors", func(s api.Status) bool {
		return s.Leader != "" && s.QueuedEvents == 0 && s.Runs.Pending == 0
	})
}
