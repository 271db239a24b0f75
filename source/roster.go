package source

import (
	"context"
	"crypto/sha256"
	"fmt"
	"path/filepath"
	"sync"

	"chunkline/source/internal/plan"
	"chunkline/source/roster"
)

// These may stand in Receipts.WaitFor.
const (
	AllSites = plan.All
	AnySite  = plan.Any
)

// Site is a site on the roster, as a sender sees it.
type Site struct {
	ID, Group string
	// Lacks is how many of the sender's files it has yet to answer for.
	Lacks int
	// Reason says why, unless that is only a matter of moments.
	Reason string
}

func sitesOf(lags []plan.Lag) (sites []Site) {
	for _, lag := range lags {
		sites = append(sites, Site{ID: lag.Site, Group: lag.Group, Lacks: lag.Files, Reason: lag.Reason})
	}
	return sites
}

// checkRoster refuses a sender that must wait for every site, and cannot learn which there are.
func (c *Config) checkRoster(opts *plan.Options, r roster.Roster) error {
	if c.Mirror && r.Access == roster.Denied {
		return &ConfigError{"mirror", fmt.Errorf("learns from the roster what each site lacks, but Kafka does not allow this client Read on topic %q", roster.Topic(c.Topic))}
	}
	if r.Access != roster.Denied || r.Signed || !opts.NeedsAll() {
		return nil
	}
	setting, what := "after", "waits"
	if len(c.WaitFor) > 0 {
		setting, what = "wait-for", "all waits"
	}
	return &ConfigError{setting, fmt.Errorf("%s for every site on the roster, but Kafka does not allow this client Read on topic %[2]q; "+
		"name the sites' groups with --wait-for, or grant it with: "+
		"kafka-acls.sh --bootstrap-server HOST:PORT --add --allow-principal User:NAME --operation Read --topic %[2]s", what, roster.Topic(c.Topic))}
}

// senderID tells this sender from others of its name, in heartbeats. It is that of its journal's place, so it
// outlasts the journal.
func (c *Config) senderID(once bool) string {
	dir, _ := filepath.Abs(c.StateDir) // without a working directory, the journal could not have been opened
	sum := sha256.Sum256(fmt.Append(nil, c.Source, "\x00", dir, "\x00", once))
	return fmt.Sprintf("%x", sum[:10])
}

// reloadTrust keeps the trust file up to date, if there is one, until stop is called.
func (r *Receipts) reloadTrust(ctx context.Context) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	if r.trust != nil {
		running.Go(func() { r.trust.Watch(ctx) })
	}
	return func() {
		cancel()
		running.Wait()
	}
}
