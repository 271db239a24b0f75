package executor

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"chunkline/coordinator/api/wire"
	"chunkline/source/event"
)

const key = "a key of thirty-two bytes, to sign"

var secret = base64.StdEncoding.EncodeToString([]byte(key))

func notice(t *testing.T, path string) *wire.Event {
	e := event.New(event.TypePublished, "group", event.Generation{
		Path: path, ID: "ID", Size: new(int64(7)), URL: "s3://bucket/" + path, SHA256: "ab", Source: "edge",
	})
	body, err := json.Marshal(e)
	if err != nil {
		t.Fatal(err)
	}
	return &wire.Event{Id: e.ID, Path: path, Body: body}
}

// run runs the one executor that c names.
func run(t *testing.T, c Config, n *wire.Event) error {
	t.Helper()
	if c.Timeout == 0 {
		c.Timeout = time.Minute
	}
	set, err := New(c)
	if err != nil {
		t.Fatal(err)
	}
	return set.Run(t.Context(), set.Names()[0], n)
}

func fails(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hush") || len(err.Error()) > 500 {
		t.Errorf("got %v, want a short error with %q and no secret", err, want)
	}
}

func TestBadSettings(t *testing.T) {
	const local = "http://127.0.0.1/hush"
	for _, c := range []struct {
		config Config
		want   string
	}{
		{Config{Command: " "}, "--on-published-exec: is empty"},
		{Config{Command: "'open"}, "--on-published-exec: Unterminated"},
		{Config{Command: "no-such-program x"}, "not found"},
		{Config{Webhook: "ftp://127.0.0.1/hush", WebhookSecret: secret}, "--on-published-webhook"},
		{Config{Webhook: "hush", WebhookSecret: secret}, "--on-published-webhook"},
		{Config{Webhook: local, Timeout: time.Second}, "--webhook-secret"},
		{Config{Webhook: local, WebhookSecret: "hush!", Timeout: time.Second}, "--webhook-secret"},
		{Config{Webhook: local, WebhookSecret: secret + ",hush!", Timeout: time.Second}, "--webhook-secret"},
		{Config{Webhook: local, WebhookSecret: secret + "\n" + secret, Timeout: time.Second}, "a comma between two keys"},
		{Config{Webhook: local, WebhookSecret: secret}, "--executor-timeout"},
	} {
		_, err := New(c.config)
		fails(t, err, c.want)
	}
	none, err := New(Config{})
	if err != nil {
		t.Fatal(err)
	}
	fails(t, none.Run(t.Context(), "exec", notice(t, "f")), `no executor "exec"`)
}

func TestWebhookIsSigned(t *testing.T) {
	n, before := notice(t, "f"), time.Now().Unix()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		timestamp, _ := strconv.ParseInt(r.Header.Get("Webhook-Timestamp"), 10, 64)
		mac := hmac.New(sha256.New, []byte(key))
		fmt.Fprintf(mac, "%s.%d.%s", n.Id, timestamp, body)
		if r.Method != http.MethodPost || !bytes.Equal(body, n.Body) || timestamp < before ||
			r.Header.Get("Content-Type") != event.ContentType || r.Header.Get("Webhook-Id") != n.Id ||
			r.Header.Get("Webhook-Signature") != "v1,"+base64.StdEncoding.EncodeToString(mac.Sum(nil)) {
			http.Error(w, fmt.Sprint(r.Method, r.Header), http.StatusUnauthorized)
		}
	}))
	defer server.Close()
	for _, s := range []string{secret, "whsec_" + secret, secret[:20] + "\n" + secret[20:]} {
		if err := run(t, Config{Webhook: server.URL, WebhookSecret: s}, n); err != nil {
			t.Error(err)
		}
	}
	fails(t, run(t, Config{Webhook: server.URL, WebhookSecret: "b3RoZXI="}, n), "401")
}

func TestReceiverMayHoldEitherKeyDuringRotation(t *testing.T) {
	const next, unknownKey = "whsec_bmV4dCBrZXk=", "b3RoZXI="
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		receiver, err := standardwebhooks.NewWebhook(r.URL.Path[1:])
		if err != nil || receiver.Verify(body, r.Header) != nil {
			w.WriteHeader(http.StatusUnauthorized)
		}
	}))
	defer server.Close()
	for _, keys := range []string{next + "," + secret, secret + ",\n" + next} {
		post := func(held string) error {
			return run(t, Config{Webhook: server.URL + "/" + held, WebhookSecret: keys}, notice(t, "f"))
		}
		if err := errors.Join(post(secret), post(next)); err != nil {
			t.Error(err)
		}
		fails(t, post(unknownKey), "401")
	}
}

func TestWebhookSaysWhenToRetry(t *testing.T) {
	// The endpoint's clock is years from ours.
	const date = "Wed, 21 Oct 2015 07:28:00 GMT"
	for _, c := range []struct {
		status int
		header string
		after  time.Duration
		gone   bool
	}{
		{429, "120", 2 * time.Minute, false},
		{503, "Wed, 21 Oct 2015 07:29:30 GMT", 90 * time.Second, false},
		{503, "Wed, 21 Oct 2015 07:00:00 GMT", 0, false},
		{429, strings.Repeat("9", 30), time.Duration(math.MaxInt64).Truncate(time.Second), false},
		{429, "-5", 0, false},
		{429, "soon", 0, false},
		{500, "", 0, false},
		{410, "", 0, true},
	} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Date", date)
			w.Header().Set("Retry-After", c.header)
			w.WriteHeader(c.status)
		}))
		err := run(t, Config{Webhook: server.URL, WebhookSecret: secret}, notice(t, "f"))
		server.Close()
		if got, ok := errors.AsType[*ResponseError](err); !ok || got.RetryAfter != c.after || got.Gone != c.gone {
			t.Errorf("%+v gives %#v", c, err)
		}
	}
	now := time.Date(2015, 10, 21, 7, 27, 0, 0, time.UTC)
	if got := retryAfter(http.Header{"Retry-After": {date}}, now); got != time.Minute {
		t.Errorf("without a Date the wait is %s, want a minute by our own clock", got)
	}
}

func TestWebhookFailures(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		switch r.URL.Path {
		case "/full":
			http.Error(w, strings.Repeat("disk full ", 1000), http.StatusInsufficientStorage)
		case "/moved":
			http.Redirect(w, r, "/", http.StatusFound)
		case "/cut":
			panic(http.ErrAbortHandler)
		case "/slow":
			<-r.Context().Done()
		}
	}))
	defer server.Close()
	post := func(route string, timeout time.Duration) error {
		return run(t, Config{Webhook: server.URL + route + "?token=hush", WebhookSecret: secret, Timeout: timeout}, notice(t, "f"))
	}
	fails(t, post("/full", 0), "507 Insufficient Storage: disk full")
	fails(t, post("/moved", 0), "302")
	fails(t, post("/cut", 0), "EOF")
	fails(t, post("/slow", 50*time.Millisecond), "timed out after 50ms")
}
