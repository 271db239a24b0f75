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
	for i := range c.urls {
		asking.Go(func() { nodes[i] = c.readiness(ctx, i) })
	}
	asking.Wait()
	return nodes
}

func (c *Client) readiness(ctx context.Context, node int) Readiness {
	response, err := c.do(ctx, node, get("/readyz"))
	r := Readiness{URL: c.urls[node], Err: errors.Unwrap(err)}
	if err != nil {
		return r
	}
	defer response.Body.Close()
	if date, err := http.ParseTime(response.Header.Get("Date")); err == nil {
		r.Skew = new(time.Until(date))
	}
	if response.StatusCode != http.StatusOK {
		r.Err = fmt.Errorf("not ready: %s", response.Status)
	}
	return r
}
