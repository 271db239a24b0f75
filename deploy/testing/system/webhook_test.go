package system

import (
	"encoding/base64"
	"io"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"chunkline/coordinator/api"
	"chunkline/source/event"
)

// endpoint is a webhook that notes when each path's event was posted.
type endpoint struct {
	url   string
	mu    sync.Mutex
	posts map[string][]time.Time
}

// newEndpoint wants every post to verify under each key alone. Attempts are counted for each path, from 1.
func newEndpoint(t *testing.T, keys []string, respond func(w http.ResponseWriter, path string, attempt int)) *endpoint {
	e := &endpoint{posts: map[string][]time.Time{}}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		if err != nil {
			return // its worker was killed
		}
		for i, key := range keys {
			receiver, err := standardwebhooks.NewWebhook(key)
			if err == nil {
				err = receiver.Verify(body, r.Header)
			}
			if err != nil {
				t.Errorf("a receiver with key %d refuses the post: %v", i+1, err)
			}
		}
		posted, err := event.Decode(body)
		if err != nil {
			t.Error(err)
		}
		e.mu.Lock()
		e.posts[posted.Subject] = append(e.posts[posted.Subject], time.Now())
		e.mu.Unlock()
		respond(w, posted.Subject, len(e.times(posted.Subject)))
	}))
	t.Cleanup(server.Close)
	e.url = server.URL
	return e
}

func (e *endpoint) times(path string) []time.Time {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.posts[path]
}

func newKey() string { return base64.StdEncoding.EncodeToString(random(32)) }

func TestWebhookIsRetriedAsItsAnswerAsks(t *testing.T) {
	key := newKey()
	e := newEndpoint(t, []string{key}, func(w http.ResponseWriter, path string, attempt int) {
		switch {
		case attempt > 1:
		case path == "busy":
			w.Header().Set("Retry-After", "5")
			w.WriteHeader(http.StatusTooManyRequests)
		case path == "gone":
			w.WriteHeader(http.StatusGone)
		}
	})
	p := start(t, executing([]string{"--on-published-webhook", e.url, "--webhook-secret", key}))
	p.deliver(small("gone"))
	p.awaitStatus("the run to be parked", func(s api.Status) bool { return len(s.Runs.Failures) == 1 && s.Runs.Failures[0].Parked })
	mentions(t, p.run(0, "executors").Stdout, "1, parked", "410 Gone")

	// Without the header the second attempt would come after a second, as would that of the parked run.
	p.deliver(small("busy"))
	p.awaitStatus("the second attempt", func(s api.Status) bool { return len(e.times("busy")) == 2 && s.Runs.Pending == 1 })
	if busy := e.times("busy"); busy[1].Sub(busy[0]) < 5*time.Second || len(e.times("gone")) != 1 {
		t.Errorf("the posts came at %v after 429, and at %v after 410", busy, e.times("gone"))
	}

	p.run(0, "executors", "retry", "--all")
	if p.told(); len(e.times("gone")) != 2 {
		t.Errorf("the parked run was posted at %v, want once more after the retry", e.times("gone"))
	}
}

func TestWebhookIsSignedWithTwoKeys(t *testing.T) {
	t.Parallel()
	old, fresh, dir := "whsec_"+newKey(), newKey(), t.TempDir()
	writeFile(t, dir, "keys", []byte(old+",\r\n"+fresh+"\r\n"))
	for flag, value := range map[string]string{"--webhook-secret": old + "," + fresh, "--webhook-secret-file": dir + "/keys"} {
		t.Run(flag, func(t *testing.T) {
			e := newEndpoint(t, []string{old, fresh}, func(http.ResponseWriter, string, int) {})
			p := start(t, executing([]string{"--on-published-webhook", e.url, flag, value}))
			p.deliver(small("f"))
			if p.told(); len(e.times("f")) != 1 {
				t.Errorf("the posts came at %v", e.times("f"))
			}
		})
	}
}
