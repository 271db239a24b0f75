package keeper

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"chunkline/source/roster"
)

var (
	// ErrTaken means that another running pipeline serves a destination with the same id.
	ErrTaken = errors.New("another running pipeline has a destination with the same id")
	// ErrListed means that a guest has the id of a site, for which its receipts would count.
	ErrListed = errors.New("a guest's destination is on the roster")
)

// claim is a worker's hold on its site's entry. It does no I/O.
//
// A pipeline that finds another's entry under its id cannot tell whether it has lost its state, or is a copy of one
// that still runs. So it takes the entry over, in a higher term. A holder that is alive sees that at once, and
// answers with an entry that refuses the newcomer by name.
type claim struct {
	// latest is the site's entry as this worker would write it, and known is when that was current.
	latest roster.Entry
	known  time.Time
	key    string // the id of the worker's signing key, or empty
	// filled is set once latest says more than who the site is, and unwritten while it is news from the ledger.
	filled, unwritten bool

	// rival is the last entry of another claimant that has been dealt with.
	rival roster.Entry
	// contested is set while a holder that may be alive has time to answer.
	contested bool
}

// begin takes the entry that the roster has at the start, which may be nil. It reports whether to write one.
func (c *claim) begin(found *roster.Entry, now time.Time) (write bool) {
	switch {
	case found == nil:
		return true
	case found.Claimant() == c.latest.Claimant():
		c.latest.Term = found.Term
		c.adopt(found, now)
		return false
	}
	c.rival, c.latest.Term, c.contested = *found, found.Term+1, found.Live(now) && !c.sharesGroup(found)
	if found.Holder == c.latest.Holder && found.Key == c.key { // a receiver that has restarted has read no less than before
		c.latest.TopicID, c.latest.Partitions, c.latest.Senders = found.TopicID, found.Partitions, found.Senders
		c.latest.Unfinished, c.latest.Problems, c.latest.Asks = found.Unfinished, found.Problems, found.Asks
		c.latest.Checkpoint = found.Checkpoint
	}
	return true
}

// sharesGroup reports whether an entry is that of another ledger in the same consumer group. Kafka then tells which of
// the two is alive, and the group's own guard keeps the other out. It is also how a cluster that has lost its ledger
// looks, while some of its workers have yet to notice.
func (c *claim) sharesGroup(e *roster.Entry) bool {
	return e.Holder != c.latest.Holder && e.Group == c.latest.Group
}

// adopt takes over what another worker of the cluster has written, but for its filter, which may be from before a change.
func (c *claim) adopt(e *roster.Entry, now time.Time) {
	if e.Key == c.key && !c.unwritten && (e.Written.After(c.latest.Written) || !c.filled) {
		own := c.latest
		c.latest, c.known, c.filled = *e, now, true
		c.latest.Term, c.latest.Refuses, c.latest.Include, c.latest.Exclude = own.Term, "", own.Include, own.Exclude
	}
}

// follow takes each later state of the entry, which is nil once it has been forgotten. It reports whether to write it again.
func (c *claim) follow(found *roster.Entry, now time.Time) (write bool, _ error) {
	switch {
	case found == nil:
		return true, nil
	case found.Claimant() == c.latest.Claimant():
		c.latest.Term = min(c.latest.Term, found.Term)
		c.adopt(found, now)
		return false, nil
	case c.sharesGroup(found), found.Claimant() == c.rival.Claimant() && found.Written.Equal(c.rival.Written):
		return false, nil
	}
	c.rival = *found
	// Once a site that signs is at work, no forged or replayed record can stop it.
	believed := c.contested || c.key == "" || found.Key == c.key && now.Sub(found.Written) < roster.SilentAfter
	if found.Refuses == c.latest.Claimant() && believed {
		return false, fmt.Errorf("%w, %s: that of group %.255q, at %.1024q", ErrTaken, found.Site, found.Group, found.Dest)
	}
	if cmp.Or(cmp.Compare(c.latest.Term, found.Term), cmp.Compare(c.latest.Claimant(), found.Claimant())) < 0 && !found.Stopped {
		c.latest.Refuses = found.Claimant()
	}
	return true, nil
}

// renew takes the ledger's account of the site, and adds what only the worker knows.
func (c *claim) renew(e roster.Entry, now time.Time) {
	own := c.latest
	e.Process, e.Term, e.Refuses, e.Include, e.Exclude = own.Process, own.Term, own.Refuses, own.Include, own.Exclude
	c.latest, c.known, c.filled, c.unwritten = e, now, true, true
}

// wrote notes that Kafka has the latest entry.
func (c *claim) wrote() { c.unwritten, c.latest.Refuses = false, "" }

// entry returns what to write. Its time goes on from the ledger's, so that a reader can order it among the other workers'.
func (c *claim) entry(now time.Time) roster.Entry {
	e := c.latest
	e.Written = e.Written.Add(now.Sub(c.known)).UTC()
	return e
}
