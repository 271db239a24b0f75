package executor

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"chunkline/coordinator/api/wire"
	"chunkline/source/event"
)

// webhook posts events, signed as in the Standard Webhooks specification. Its
// URL may hold a secret, so no error repeats it.
type webhook struct {
	url     string
	signers []*standardwebhooks.Webhook
	client  *http.Client
}

var errNoURL = errors.New("is not an http or https URL")

func newWebhook(address, secret string) (*webhook, error) {
	if u, err := url.Parse(address); err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return nil, errNoURL
	}
	signers, err := newSigners(secret)
	if err != nil {
		return nil, err
	}
	// A redirect would turn the POST into a GET, whose success would mean nothing.
	client := &http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	return &webhook{url: address, signers: signers, client: client}, nil
}

// newSigners reads keys that have commas between them. A line break does not
// end a key, since openssl and base64 wrap a long one.
func newSigners(secret string) (signers []*standardwebhooks.Webhook, _ error) {
	for key := range strings.SplitSeq(secret, ",") {
		signer, err := standardwebhooks.NewWebhook(strings.TrimSpace(key))
		if err != nil {
			return nil, errors.New("--webhook-secret: is needed, as base64 with or without whsec_ before it, and with a comma between two keys; try: openssl rand -base64 32")
		}
		signers = append(signers, signer)
	}
	return signers, nil
}

// sign returns a signature by each key, with spaces between them. A receiver
// accepts a post if any one matches, so it can change its key at any time.
func (w *webhook) sign(notice *wire.Event, now time.Time) (string, error) {
	signatures := make([]string, len(w.signers))
	for i, signer := range w.signers {
		signature, err := signer.Sign(notice.Id, now, notice.Body)
		if err != nil {
			return "", err
		}
		signatures[i] = signature
	}
	return strings.Join(signatures, " "), nil
}

func (w *webhook) post(ctx context.Context, notice *wire.Event) error {
	now := time.Now()
	signature, err := w.sign(notice, now)
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, w.url, bytes.NewReader(notice.Body))
	if err != nil {
		return errors.Unwrap(err)
	}
	request.Header.Set("Content-Type", event.ContentType)
	request.Header.Set(standardwebhooks.HeaderWebhookID, notice.Id)
	request.Header.Set(standardwebhooks.HeaderWebhookTimestamp, strconv.FormatInt(now.Unix(), 10))
	request.Header.Set(standardwebhooks.HeaderWebhookSignature, signature)
	response, err := w.client.Do(request)
	if err != nil {
		return errors.Unwrap(err)
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(io.LimitReader(response.Body, 400)) // only to explain a failure
	if response.StatusCode/100 != 2 {
		return &ResponseError{
			RetryAfter: retryAfter(response.Header, time.Now()),
			Gone:       response.StatusCode == http.StatusGone,
			message:    fmt.Sprintf("the webhook answered %s: %s", response.Status, bytes.TrimSpace(body)),
		}
	}
	return nil
}

// ResponseError is a webhook's answer other than a success.
type ResponseError struct {
	// RetryAfter is how long the endpoint asked its caller to wait, or 0. It is
	// the endpoint's own figure, which whoever schedules the retry must bound.
	RetryAfter time.Duration
	// Gone is set for 410, by which an endpoint asks for no more posts.
	Gone bool

	message string
}

func (e *ResponseError) Error() string { return e.message }

// retryAfter reads Retry-After, which is a number of seconds or a date. A date
// is by the endpoint's clock, so it is measured from the answer's own Date.
func retryAfter(header http.Header, now time.Time) time.Duration {
	value := header.Get("Retry-After")
	if seconds, err := strconv.ParseUint(value, 10, 64); err == nil || errors.Is(err, strconv.ErrRange) {
		return time.Duration(min(seconds, uint64(math.MaxInt64/time.Second))) * time.Second
	}
	until, err := http.ParseTime(value)
	if err != nil {
		return 0
	}
	if theirs, err := http.ParseTime(header.Get("Date")); err == nil {
		now = theirs
	}
	return max(0, until.Sub(now))
}
