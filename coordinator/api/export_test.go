package api

import "time"

// Queued is the number of ops that wait for a batch.
func (l *Link) Queued() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.queue)
}

// WithTimeout returns the client with another time for each call to one node.
func (c *Client) WithTimeout(timeout time.Duration) *Client { return c.withTimeout(timeout) }
