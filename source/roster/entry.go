// Package roster is the format in which each site says how it stands: one JSON record in the compacted topic
// TOPIC.sites, keyed by the site's id. docs/reference/roster.md specifies it. entry.go has the record, codec.go its
// encoding, and roster.go what a reader makes of the whole topic. Package sites reads and writes the topic.
package roster

import (
	"bytes"
	"encoding/hex"
	"strings"
	"time"

	"chunkline/source/filter"
)

const (
	// RenewEvery is how often a running site writes its entry, even if nothing has changed.
	RenewEvery = 30 * time.Second
	// SilentAfter is how long after its last entry a site counts as silent.
	SilentAfter = 4 * RenewEvery
	// SenderSilentAfter is how long after its last heartbeat a sender counts as silent.
	SenderSilentAfter = 5 * time.Minute
)

// Topic returns the name of a chunk topic's roster.
func Topic(chunkTopic string) string { return chunkTopic + ".sites" }

// TopicID returns the form that a Kafka topic id has in an entry. It is empty if the broker has no topic ids.
func TopicID(id []byte) string {
	if len(bytes.Trim(id, "\x00")) == 0 {
		return ""
	}
	return hex.EncodeToString(id)
}

// IsSiteID reports whether text has the form of the ids that destinations get.
func IsSiteID(text string) bool {
	return len(text) >= 26 && len(text) <= 64 && strings.Trim(text, "abcdefghijklmnopqrstuvwxyz234567") == ""
}

// Entry is how one site stands with one chunk topic.
type Entry struct {
	// Site is the id of the site's destination.
	Site string `json:"site"`
	// Group is its consumer group, by which users name it. A reader with a trust file puts that file's name here.
	Group string `json:"group"`
	// Holder is the id of the ledger that serves the destination. It changes when a receiver loses its state.
	Holder string `json:"holder"`
	// Process is a random name that a receiver takes at each start. It tells two copies of one ledger apart.
	Process string `json:"process,omitempty"`
	// Term rises whenever another holder or process takes the site over. Of two that are live, the one with the lower
	// term stays.
	Term uint64 `json:"term"`
	// Refuses is the Claimant that has tried to take the site over, and must stop.
	Refuses string `json:"refuses,omitempty"`
	// Dest is the destination's URL.
	Dest string `json:"dest"`
	// Written is by the site's clock.
	Written time.Time `json:"written"`
	// Stopped is set in the last entry of a receiver that was told to stop.
	Stopped bool `json:"stopped,omitempty"`

	Include []string `json:"include,omitempty"`
	Exclude []string `json:"exclude,omitempty"`

	// Topic is the chunk topic, and TopicID the incarnation of it that Partitions is about.
	Topic   string `json:"topic"`
	TopicID string `json:"topic_id,omitempty"`
	// Partitions are in the order of their numbers. Nothing is known to be read of one that is left out.
	Partitions []Partition `json:"partitions,omitempty"`
	// CaughtUp is set if the site has read about all that the topic holds.
	CaughtUp bool `json:"caught_up"`
	// Checkpoint changes with each new gap. A sender quotes it in its heartbeats, so that the site can tell when a gap
	// has been made good.
	Checkpoint string `json:"checkpoint,omitempty"`
	// Unfinished is how many files it has heard of that have not ended yet.
	Unfinished int64 `json:"unfinished"`
	// Problems are sentences for an operator.
	Problems []string `json:"problems,omitempty"`
	// Senders are those whose heartbeats it has read in this topic.
	Senders []Sender `json:"senders,omitempty"`
	// Asks changes when the site wants another try at the files that it has rejected or failed, as after a retry or
	// a change of its keys. It counts within one Holder.
	Asks uint64 `json:"asks,omitempty"`

	// Mirrors are those of which it has a manifest.
	Mirrors []Mirror `json:"mirrors,omitempty"`

	// Heard is when the entry was written, as well as its reader can tell. It is not part of the record, and if it is
	// zero, Written stands for it.
	Heard time.Time `json:"-"`
	// Key is the key id of the record's signer, or empty if it has no valid signature. It is not part of the value.
	Key string `json:"-"`
	// Incarnation is that of the roster's topic when the entry was read from it. It is not part of the record.
	Incarnation string `json:"-"`
}

// Partition is what a site has read of one partition of the chunk topic.
type Partition struct {
	Number int32 `json:"number"`
	// Began is the first offset that the site read.
	Began int64 `json:"began"`
	// Waived is set if the site does not want the files that came before Began, as under --from now.
	Waived bool `json:"waived,omitempty"`
	// Read is the offset below which every record from Began on is known to the site's ledger, or lies in a gap.
	Read int64 `json:"read"`
	// End is where the log ended when the site last looked.
	End int64 `json:"end"`
	// Gaps are in order and do not overlap. None is ever forgotten, but neighbours are merged when there are many.
	Gaps []Gap `json:"gaps,omitempty"`
}

// Gap is the offsets from First up to but not including End, whose records the site may have missed.
type Gap struct {
	First int64 `json:"first"`
	End   int64 `json:"end"`
}

// Sender is a watcher, as its last heartbeat described it.
type Sender struct {
	Name string `json:"name"`
	// ID tells senders of one name apart.
	ID string `json:"id,omitempty"`
	// Heard is the time of that heartbeat.
	Heard time.Time `json:"heard"`
	// Backlog is how many files it had yet to send, and BacklogBytes their size.
	Backlog      int64 `json:"backlog"`
	BacklogBytes int64 `json:"backlog_bytes,omitempty"`
	// Owed is how many files it owed this site.
	Owed int64 `json:"owed,omitempty"`
	// Stopped is set if it was told to stop, so that its silence is no fault.
	Stopped bool `json:"stopped,omitempty"`
	// Silent is set if its heartbeats have ceased although the site has caught up.
	Silent bool `json:"silent,omitempty"`
}

// Claimant names who has written the entry, among those that might claim the site.
func (e *Entry) Claimant() string { return e.Holder + "/" + e.Process }

// LastHeard returns Heard, or else Written.
func (e *Entry) LastHeard() time.Time {
	if e.Heard.IsZero() {
		return e.Written
	}
	return e.Heard
}

// Live reports whether the site seems to be running.
func (e *Entry) Live(now time.Time) bool { return !e.Stopped && now.Sub(e.LastHeard()) < SilentAfter }

// Admits reports whether the site's filters take a path.
func (e *Entry) Admits(path string) bool {
	return filter.Filter{Include: e.Include, Exclude: e.Exclude}.Admits(path)
}

// Partition returns what the site has read of a partition, if it tells.
func (e *Entry) Partition(number int32) (Partition, bool) {
	for _, p := range e.Partitions {
		if p.Number == number {
			return p, true
		}
	}
	return Partition{Number: number}, false
}

// Behind returns how many records the site had yet to read.
func (e *Entry) Behind() (records int64) {
	for _, p := range e.Partitions {
		records += max(0, p.End-p.Read)
	}
	return records
}
