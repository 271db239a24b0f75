package coordinator

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"runtime"
	"slices"
	"strconv"
	"time"

	"chunkline/coordinator/api"
	"chunkline/coordinator/internal/leader"
	"chunkline/coordinator/internal/ledger"
)

const (
	defaultLimit = 100
	maxLimit     = 1000
	// listingStep is how many paths a listing visits while it holds the ledger's lock.
	listingStep = 1024
)

func (c *coordinator) files(r *http.Request) (api.Page, error) {
	q, err := parseQuery(r.URL.RawQuery)
	if err != nil {
		return api.Page{}, api.Errorf(http.StatusBadRequest, "%v", err)
	}
	page, err := c.replica.list(r.Context(), q)
	outage := c.outage()
	for i := range page.Files {
		blame(&page.Files[i], outage)
	}
	return page, err
}

// list gathers a page in steps, since a filter may have to pass over millions
// of paths, and no entry is applied while the lock is held.
func (r *replica) list(ctx context.Context, q api.Query) (api.Page, error) {
	listing := ledger.NewListing(q)
	for complete := false; !complete; {
		if err := ctx.Err(); err != nil {
			return api.Page{}, err
		}
		r.view(func(l *ledger.Ledger) { complete = listing.Advance(l, listingStep) })
		// A goroutine that waits for the lock would otherwise lose it to the next step.
		runtime.Gosched()
	}
	return listing.Page, nil
}

func parseQuery(raw string) (api.Query, error) {
	values, err := url.ParseQuery(raw)
	if err != nil {
		return api.Query{}, err
	}
	// A misspelt filter would otherwise select every path.
	for name := range values {
		if !slices.Contains([]string{"state", "prefix", "contains", "source", "since", "order", "count", "after", "limit", "stale"}, name) {
			return api.Query{}, fmt.Errorf("%q is not state, prefix, contains, source, since, order, count, after, limit or stale", name)
		}
	}
	q := api.Query{
		State: api.State(values.Get("state")), Prefix: values.Get("prefix"), Source: values.Get("source"),
		Contains: values.Get("contains"), After: values.Get("after"), Limit: defaultLimit,
	}
	if !slices.Contains([]api.State{"", api.Receiving, api.Merging, api.Published, api.Superseded, api.Failed}, q.State) {
		return q, fmt.Errorf("state %q is not receiving, merging, published, superseded or failed", q.State)
	}
	if text := values.Get("since"); text != "" {
		if q.Since, err = time.Parse(time.RFC3339, text); err != nil {
			return q, fmt.Errorf("since %q is no time such as 2026-03-17T14:30:00Z", text)
		}
	}
	if text := values.Get("limit"); text != "" {
		if q.Limit, err = strconv.Atoi(text); err != nil || q.Limit < 1 {
			return q, fmt.Errorf("limit %q is not a positive number", text)
		}
	}
	order, count := values.Get("order"), values.Get("count")
	if !slices.Contains([]string{"", "path", "newest"}, order) {
		return q, fmt.Errorf("order %q is neither path nor newest", order)
	}
	if !slices.Contains([]string{"", "true", "false"}, count) {
		return q, fmt.Errorf("count %q is neither true nor false", count)
	}
	q.Limit, q.Newest, q.Count = min(q.Limit, maxLimit), order == "newest", count == "true"
	return q, ledger.CheckQuery(q)
}

func (c *coordinator) file(r *http.Request) (file api.File, err error) {
	path, known := r.PathValue("path"), false
	c.replica.view(func(l *ledger.Ledger) {
		file, known = l.File(path)
		file.Mirrored = l.Mirrored(path)
	})
	if !known {
		err = api.Errorf(http.StatusNotFound, "the ledger does not know the path %q", path)
	}
	blame(&file.Generation, c.outage())
	return file, err
}

func (c *coordinator) sources(*http.Request) (sources api.Sources, _ error) {
	c.replica.view(func(l *ledger.Ledger) { sources = l.Sources() })
	return sources, nil
}

// read is a linearizable read: it runs f on the ledger only once a quorum has confirmed that this node leads.
func (c *coordinator) read(ctx context.Context, f func(*ledger.Ledger)) error {
	_, err := c.verifiedTerm(ctx)
	if err == nil {
		c.replica.with(f)
	}
	return err
}

// outage returns what the leader knows to be holding files up, or "".
func (c *coordinator) outage() (outage string) {
	c.replica.with(func(l *ledger.Ledger) {
		if t := c.replica.term; t != nil {
			outage = t.leader.Outage(l, time.Now())
		}
	})
	if outage == leader.NoWorker && c.standalone != nil {
		return c.standalone.whyNotReady()
	}
	return outage
}

// blame gives an outage as the reason of an unfinished generation that has none of
// its own. It would otherwise seem to be waiting for its sender.
func blame(g *api.Generation, outage string) {
	if g.Reason == "" && unfinished(*g) {
		g.Reason = outage
	}
}

func unfinished(g api.Generation) bool { return g.State == api.Receiving || g.State == api.Merging }
