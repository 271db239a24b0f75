package event

import "time"

// State is where a generation stands.
type State string

// The states of a generation.
const (
	Receiving  State = "receiving"
	Merging    State = "merging"
	Published  State = "published"
	Superseded State = "superseded"
	Failed     State = "failed"
	Skipped    State = "skipped"  // only in events; the ledger does not keep such a file
	Kept       State = "kept"     // only in the event of that type
	Removed    State = "removed"  // only in the event of that type
	Rejected   State = "rejected" // only in events; a rejected record changes no generation
)

// Metadata is the user's own names and values for a file.
type Metadata map[string]string

// Generation is one version of a file.
type Generation struct {
	Path    string    `json:"path"`
	State   State     `json:"state"`
	ID      string    `json:"id"`
	Created time.Time `json:"created"`
	Updated time.Time `json:"updated"`
	// Size is null until a chunk tells it.
	Size   *int64   `json:"size"`
	Chunks Chunks   `json:"chunks"`
	CRC64  string   `json:"crc64"`
	SHA256 string   `json:"sha256"`
	Source string   `json:"source"`
	Meta   Metadata `json:"meta"`
	URL    string   `json:"url"`
	// Worker merges it, or has published it.
	Worker string `json:"worker"`
	// Reason is why it failed or was superseded, or what holds it up.
	Reason string `json:"reason"`
	// Resendable is set if it has failed, and sending the file again may help.
	Resendable bool `json:"resendable,omitempty"`
	// Key is the key id of the signer whose untrusted record was rejected or skipped.
	Key string `json:"key,omitempty"`
	// Kept is the name under which it is kept at the destination. A superseded generation that has one has arrived.
	Kept string `json:"kept,omitempty"`
	// Site is the id of the site that says so, which is that of its destination.
	Site string `json:"site,omitempty"`
	// Resend is the number of the latest addressed resend that the site has begun.
	Resend int64 `json:"resend,omitempty"`
}

// Chunks is how much of a generation has arrived.
type Chunks struct {
	Received int64 `json:"received"`
	// Total is null until the size is known.
	Total   *int64  `json:"total"`
	Missing []Range `json:"missing"`
}

// Range is the first and the last of a run of chunk indexes.
type Range [2]int64
