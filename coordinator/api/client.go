package api

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync/atomic"
	"time"
)

// callTimeout bounds one call to one node, so that a frozen node is soon left
// for the next.
const callTimeout = 5 * time.Second

// changeTimeout is for a change of members, which waits for those that are down.
const changeTimeout = 20 * time.Second

var errNoLeader = errors.New("no leader")

// Client calls a cluster's coordinators. It keeps to a node for as long as
// that answers, and is safe for concurrent use.
type Client struct {
	urls    []string
	http    *http.Client
	current *atomic.Int64
	timeout time.Duration // of one call to one node
}

// NewClient returns a client without credentials.
func NewClient(urls []string) (*Client, error) { return Credentials{}.NewClient(urls) }

// NewClient returns a client for the coordinators at the given URLs.
func (credentials Credentials) NewClient(urls []string) (*Client, error) {
	c := &Client{current: new(atomic.Int64), timeout: callTimeout, http: &http.Client{
		Transport: credentials.transport(),
		// The token would follow a redirect.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
	for _, text := range urls {
		text = strings.TrimRight(strings.TrimSpace(text), "/")
		u, err := url.Parse(text)
		if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
			return nil, fmt.Errorf("the coordinator %q is not of the form http[s]://HOST:PORT", text)
		}
		if credentials.TLS != nil && u.Scheme != "https" {
			return nil, fmt.Errorf("the coordinator %q must be https://, as a --tls flag is set", text)
		}
		c.urls = append(c.urls, text)
	}
	if len(c.urls) == 0 {
		return nil, errors.New("no coordinator is named")
	}
	return c, nil
}

// NewLocalClient returns a client for a coordinator in this process, which dial reaches.
func NewLocalClient(name string, dial func(ctx context.Context, network, address string) (net.Conn, error)) *Client {
	t := Credentials{}.transport()
	t.DialContext = dial
	return &Client{urls: []string{"http://" + name}, current: new(atomic.Int64), timeout: callTimeout, http: &http.Client{Transport: t}}
}

// Close drops idle connections.
func (c *Client) Close() { c.http.CloseIdleConnections() }

// withTimeout returns the client with another time for each call.
func (c *Client) withTimeout(timeout time.Duration) *Client {
	other := *c
	other.timeout = timeout
	return &other
}

// final wraps an error that no other node would answer differently.
type final struct{ error }

// each calls the nodes in turn, until one answers.
func (c *Client) each(ctx context.Context, call func(ctx context.Context, node int) error) error {
	var failure error
	start := int(c.current.Load())
	for i := range c.urls {
		node := (start + i) % len(c.urls)
		attempt, cancel := context.WithTimeout(ctx, c.timeout)
		err := call(attempt, node)
		cancel()
		if f, ok := errors.AsType[final](err); ok {
			return f.error
		}
		if err == nil || ctx.Err() != nil {
			return err
		}
		c.current.CompareAndSwap(int64(node), int64((node+1)%len(c.urls)))
		// What a node that is up has to say beats a refused connection.
		if _, unreachable := errors.AsType[*net.OpError](err); failure == nil || !unreachable {
			failure = fmt.Errorf("coordinator %s: %w", c.urls[node], err)
		}
	}
	return failure
}

// Status returns the cluster's status, from a node with a leader if there is one,
// and otherwise from the node that knows most.
func (c *Client) Status(ctx context.Context) (status Status, err error) {
	err = callUntil(ctx, c, get("/v1/status"), func(s Status) bool {
		if s.Leader != "" || cmp.Or(s.AsOf.Compare(status.AsOf), s.WorkersAsOf.Compare(status.WorkersAsOf)) >= 0 {
			status = s
		}
		return s.Leader != ""
	})
	if status.Nodes != nil {
		return status, nil
	}
	return status, err
}

// Files returns a page of paths.
func (c *Client) Files(ctx context.Context, q Query) (Page, error) {
	values := url.Values{"state": {string(q.State)}, "prefix": {q.Prefix}, "source": {q.Source}, "after": {q.After}, "contains": {q.Contains}}
	if q.Newest {
		values.Set("order", "newest")
	}
	if q.Count {
		values.Set("count", "true")
	}
	if !q.Since.IsZero() {
		values.Set("since", q.Since.UTC().Format(time.RFC3339Nano))
	}
	if q.Limit > 0 {
		values.Set("limit", strconv.Itoa(q.Limit))
	}
	return call[Page](ctx, c, get("/v1/files?"+values.Encode()))
}

// File describes one path. For an unknown one the error is an *Error with status 404.
func (c *Client) File(ctx context.Context, path string) (File, error) {
	// Dots too, or "." and ".." would lead to other routes.
	return call[File](ctx, c, get("/v1/files/"+strings.ReplaceAll(url.PathEscape(path), ".", "%2E")))
}

// Replay begins the replay of one page of paths.
func (c *Client) Replay(ctx context.Context, r ReplayRequest) (ReplayPage, error) {
	return callJSON[ReplayPage](ctx, c, http.MethodPost, "/v1/replay", r)
}

// Cancel fails a path's newest unfinished generation, and returns it. If that is still merging, it
// fails when its worker's lease ends. With nothing to cancel, or a merge that may
// have landed, the error is an *Error with status 409, and for an unknown path 404.
func (c *Client) Cancel(ctx context.Context, path string) (Generation, error) {
	return callJSON[Generation](ctx, c, http.MethodPost, "/v1/cancel", CancelRequest{path})
}

// Intervene retries or drops executors' runs that have failed.
func (c *Client) Intervene(ctx context.Context, i Intervention) (Intervened, error) {
	return callJSON[Intervened](ctx, c, http.MethodPost, "/v1/executors", i)
}

// SetPipeline changes the fields that are set in change, and returns the
// pipeline. Executors that are empty but not nil mean none.
func (c *Client) SetPipeline(ctx context.Context, change Pipeline) (Pipeline, error) {
	return callJSON[Pipeline](ctx, c, http.MethodPatch, "/v1/pipeline", change)
}

// Request is any JSON body that the API takes.
type Request interface {
	ReplayRequest | Intervention | Pipeline | NewMember | NewLeader | RetryRequest | CancelRequest | AcknowledgeRequest
}

// Answer is any JSON body that the API answers with.
type Answer interface {
	Status | Page | File | Generation | Sources | ReplayPage | Intervened | Pipeline | Cluster | Restored | DeadLetters | Acknowledged | Error
}

// message is a request to whichever node answers.
type message struct {
	method, route string
	contentType   string // empty if there is no body
	body          []byte
}

func get(route string) message { return message{method: http.MethodGet, route: route} }

func callJSON[T Answer, R Request](ctx context.Context, c *Client, method, route string, r R) (result T, err error) {
	body, err := json.Marshal(r)
	if err != nil {
		return result, err
	}
	return call[T](ctx, c, message{method, route, "application/json", body})
}

// call returns the first answer that a node gives.
func call[T Answer](ctx context.Context, c *Client, m message) (result T, err error) {
	err = callUntil(ctx, c, m, func(answer T) bool {
		result = answer
		return true
	})
	return result, err
}

// callUntil passes each node's answer to settles, which returns false if it wants that of a node with a leader.
func callUntil[T Answer](ctx context.Context, c *Client, m message, settles func(T) bool) error {
	return c.each(ctx, func(ctx context.Context, node int) error {
		body, err := c.send(ctx, node, m)
		if err != nil {
			return err
		}
		defer body.Close()
		var answer T
		if err = json.NewDecoder(body).Decode(&answer); err == nil && !settles(answer) {
			return errNoLeader
		}
		return err
	})
}

// do makes one request of one node.
func (c *Client) do(ctx context.Context, node int, m message) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, m.method, c.urls[node]+m.route, bytes.NewReader(m.body))
	if err != nil {
		return nil, err
	}
	if m.contentType != "" {
		request.Header.Set("Content-Type", m.contentType)
	}
	return c.http.Do(request)
}

// send is like do, and returns the body of a success.
func (c *Client) send(ctx context.Context, node int, m message) (io.ReadCloser, error) {
	response, err := c.do(ctx, node, m)
	if refusal, denied := denial(err); denied {
		return nil, final{refusal}
	} else if err != nil {
		return nil, errors.Unwrap(err) // the URL is named by the caller
	}
	if response.StatusCode == http.StatusOK {
		return response.Body, nil
	}
	defer response.Body.Close()
	refusal := &Error{Status: response.StatusCode}
	if json.NewDecoder(io.LimitReader(response.Body, 64<<10)).Decode(refusal) != nil || refusal.Message == "" {
		return nil, fmt.Errorf("unexpected answer: %s", response.Status)
	}
	if response.StatusCode < http.StatusInternalServerError {
		return nil, final{refusal}
	}
	return nil, refusal
}
