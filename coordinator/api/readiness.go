package api

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"
)

// Readiness is one node's own answer.
type Readiness struct {
	URL string
	Err error // nil if the node is ready
	// Skew is how far its clock is ahead of this machine's, to about a second.
	// It is nil if the node did not answer.
	Skew *time.Duration
}

// Readiness asks every node, whereas the other calls stop at the first that answers.
func (c *Client) Readiness(ctx context.Context) []Readiness {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	nodes := make([]Readiness, len(c.urls))
	var asking sync.WaitGroup
	for i, url := range c.urls {
		asking.Go(func() { nodes[i] = c.readiness(ctx, url) })
	}
	asking.Wait()
	return nodes
}

func (c *Client) readiness(ctx context.Context, url string) Readiness {
	response, err := c.get(ctx, url+"/readyz")
	if err != nil {
		return Readiness{URL: url, Err: errors.Unwrap(err)}
	}
	defer response.Body.Close()
	node := Readiness{URL: url}
	if date, err := http.ParseTime(response.Header.Get("Date")); err == nil {
		node.Skew = new(time.Until(date))
	}
	if response.StatusCode != http.StatusOK {
		node.Err = fmt.Errorf("not ready: %s", response.Status)
	}
	return node
}

// get makes one request of one node, for a caller who needs the response's headers.
func (c *Client) get(ctx context.Context, url string) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	return c.http.Do(request)
}
