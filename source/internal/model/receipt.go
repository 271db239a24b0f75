package model

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"chunkline/source/chunk"
)

// Answer is what a site has said of a generation.
type Answer string

// The answers. A receipt has none while a resend is unanswered.
const (
	Published  Answer = "published"
	Kept       Answer = "kept"       // under another name, because a newer file has the path
	Superseded Answer = "superseded" // by a newer file, and not kept
	Skipped    Answer = "skipped"    // by the site's filters
	Lost       Answer = "lost"       // it has failed, and a resend may help
	Refused    Answer = "refused"    // it was rejected, or has failed for good
	// Unconfirmed takes the place of an answer for a manifest, until the site has compared its tree again.
	Unconfirmed Answer = "unconfirmed"
)

// Arrived reports whether the site has the content.
func (a Answer) Arrived() bool { return a == Published || a == Kept }

// Settles reports whether the site needs nothing more of the generation.
func (a Answer) Settles() bool { return a.Arrived() || a == Superseded || a == Skipped }

// Receipt is how a generation stands at one site.
type Receipt struct {
	Site   string // its id
	Group  string
	Signed bool // with the key that the sender's trust file has for the site
	Answer Answer
	// Round identifies the site's and the sender's settings at the time of a refusal, which holds until they change.
	Round string
	// Asked is when the site was first asked for its answer since the generation last went to it.
	Asked time.Time
	// Resent is the last resend to the site, until the answer settles the generation.
	Resent *Resend
}

// Resend is one sending of a generation to the sites that lacked it.
type Resend struct {
	Number  int64  `json:"number"`
	TopicID string `json:"topic_id"`
	Span    Span   `json:"span,omitempty"` // empty if Kafka has lost records of it
}

// Resending is how far an unfinished resend has come.
type Resending struct {
	Resend
	To        []string   `json:"to"`
	KeysID    string     `json:"keys_id,omitempty"`
	ChunkSize int64      `json:"chunk_size"`
	Acked     Checkpoint `json:"acked"`
	Updated   time.Time  `json:"updated"`
}

// Receipt returns a site's receipt, which has no Answer if there is none.
func (e *Entry) Receipt(site string) Receipt {
	if i, found := e.findReceipt(site); found {
		return e.Receipts[i]
	}
	return Receipt{Site: site}
}

// SetReceipt adds or replaces a site's receipt. Copies of the entry keep what they have.
func (e *Entry) SetReceipt(r Receipt) {
	i, found := e.findReceipt(r.Site)
	rest := e.Receipts[i:]
	if found {
		rest = rest[1:]
	}
	e.Receipts = slices.Concat(e.Receipts[:i], []Receipt{r}, rest)
}

func (e *Entry) findReceipt(site string) (int, bool) {
	return slices.BinarySearchFunc(e.Receipts, site, func(r Receipt, site string) int { return strings.Compare(r.Site, site) })
}

// HasArrived reports whether any pipeline has published or kept the generation.
func (e *Entry) HasArrived() bool {
	return len(e.Published) > 0 || slices.ContainsFunc(e.Receipts, func(r Receipt) bool { return r.Answer.Arrived() })
}

// SettledSomewhere reports whether a site that is known by its id needs nothing more of the generation.
func (e *Entry) SettledSomewhere() bool {
	return slices.ContainsFunc(e.Receipts, func(r Receipt) bool { return r.Answer.Settles() })
}

// NextResend returns a number above that of every earlier resend, even of those that the journal does not know.
func (e *Entry) NextResend(now time.Time) int64 {
	number := now.UnixMilli()
	if e.Resending != nil {
		number = max(number, e.Resending.Number+1)
	}
	for _, r := range e.Receipts {
		if r.Resent != nil {
			number = max(number, r.Resent.Number+1)
		}
	}
	return number
}

// Extent is the first and the last offset of some records in one partition.
type Extent struct {
	Partition int32 `json:"p"`
	First     int64 `json:"first"`
	Last      int64 `json:"last"`
}

// Span is where some records lie in a topic, in the order of the partitions.
type Span []Extent

// With returns the span that also covers x. It leaves the receiver as it is.
func (s Span) With(x Extent) Span {
	i, found := slices.BinarySearchFunc(s, x, func(a, b Extent) int { return cmp.Compare(a.Partition, b.Partition) })
	rest := s[i:]
	if found {
		if x.First, x.Last = min(x.First, s[i].First), max(x.Last, s[i].Last); x == s[i] {
			return s
		}
		rest = rest[1:]
	}
	return slices.Concat(s[:i], Span{x}, rest)
}

// Folder is what a marker's generation knows of the files that it follows. Those are the files in its directory and
// below, and the ones that were sent there after Since and have gone.
type Folder struct {
	// Since is when the path's previous marker was created.
	Since time.Time `json:"since,omitzero"`
	Files int       `json:"files"`
	// Span covers their records, unless Unplaced says that some are not known to be in this topic.
	Span     Span `json:"span,omitempty"`
	Unplaced bool `json:"unplaced,omitempty"`
	// Complete is the ids of the sites that had answered for all of them.
	Complete []string `json:"complete,omitempty"`
}

// Until returns the folder with its Span stretched to the marker's position, since a site holds the marker for a gap
// anywhere before that. f may be nil.
func (f *Folder) Until(end *chunk.Position) *Folder {
	if f == nil {
		return nil
	}
	stretched := *f
	for _, x := range f.Span {
		if int(x.Partition) < len(end.Offsets) {
			x.Last = end.Offsets[x.Partition] - 1
			stretched.Span = stretched.Span.With(x)
		}
	}
	return &stretched
}

// Header returns what the marker's record says of the folder.
func (f *Folder) Header() *chunk.Folder {
	h := &chunk.Folder{Complete: f.Complete[:min(len(f.Complete), chunk.MaxSites)]}
	if f.Unplaced {
		return h
	}
	h.Since = []int64{chunk.NoRecord}
	for _, x := range f.Span {
		for len(h.Since) <= int(x.Partition) {
			h.Since = append(h.Since, chunk.NoRecord)
		}
		h.Since[x.Partition] = x.First
	}
	return h
}
