package executor

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"chunkline/coordinator/api/wire"
	"chunkline/source/event"
)

// webhook posts events, signed as in the Standard Webhooks specification. Its
// URL may hold a secret, so no error repeats it.
type webhook struct {
	url    string
	signer *standardwebhooks.Webhook
	client *http.Client
}

func newWebhook(address, secret string) (*webhook, error) {
	if u, err := url.Parse(address); err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return nil, errors.New("--on-published-webhook: is not an http or https URL")
	}
	signer, err := standardwebhooks.NewWebhook(secret)
	if err != nil {
		return nil, errors.New("--webhook-secret: is needed, as base64 with or without whsec_ before it; try: openssl rand -base64 32")
	}
	// A redirect would turn the POST into a GET, whose success would mean nothing.
	client := &http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	return &webhook{url: address, signer: signer, client: client}, nil
}

func (w *webhook) post(ctx context.Context, notice *wire.Notice) error {
	now := time.Now()
	signature, err := w.signer.Sign(notice.Id, now, notice.Body)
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
		return fmt.Errorf("the webhook answered %s: %s", response.Status, bytes.TrimSpace(body))
	}
	return nil
}
