// Package api is the coordinator's HTTP API: the JSON that it answers with,
// and a client for it.
package api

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
)

// Status is the answer of GET /v1/status.
type Status struct {
	// Leader is empty while there is none. The rest is then what the node that
	// answered last knew.
	Leader  string   `json:"leader"`
	Nodes   []Node   `json:"nodes"`
	Workers []Worker `json:"workers"`
	// Problems are what keeps files from arriving now.
	Problems []string  `json:"problems"`
	Pipeline *Pipeline `json:"pipeline,omitempty"`
	Epoch    string    `json:"epoch"`

	Files    Counts `json:"files"`
	Segments int    `json:"segments"`

	DeadLetters       int64        `json:"dead_letters"`
	RecentDeadLetters []DeadLetter `json:"recent_dead_letters,omitempty"`
	Gaps              int64        `json:"gaps"`
	RecentGaps        []Gap        `json:"recent_gaps,omitempty"`
}

// Node is a coordinator.
type Node struct {
	ID      string `json:"id"`
	Address string `json:"address"`
	// State is leader, follower, unreachable, or without a leader, unknown.
	State string `json:"state"`
}

// Worker is a worker that the leader has lately heard from.
type Worker struct {
	ID         string      `json:"id"`
	LastSeen   time.Time   `json:"last_seen"`
	Partitions []Partition `json:"partitions"`
	// Lag is the number of records in its partitions that it has not read.
	Lag int64 `json:"lag"`
	// Bytes is what it has staged or merged from memory since it joined.
	Bytes    int64    `json:"bytes"`
	Tasks    int      `json:"tasks"`
	Problems []string `json:"problems,omitempty"`
}

// Partition is a partition that a worker reads.
type Partition struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	Lag       int64  `json:"lag"`
}

// Pipeline is what a cluster serves.
type Pipeline struct {
	Topics  []string `json:"topics"`
	Group   string   `json:"group"`
	Staging string   `json:"staging"`
	Dest    string   `json:"dest"`
}

// Counts are the remembered paths, by the state of their newest generation.
type Counts struct {
	Receiving int64 `json:"receiving"`
	Merging   int64 `json:"merging"`
	Published int64 `json:"published"`
	Failed    int64 `json:"failed"`
}

// DeadLetter is a record that could not be used.
type DeadLetter struct {
	Time      time.Time `json:"time"`
	Topic     string    `json:"topic"`
	Partition int32     `json:"partition"`
	Offset    int64     `json:"offset"`
	Reason    string    `json:"reason"`
	Path      string    `json:"path,omitempty"`
}

// Gap is a stretch of a partition that Kafka lost before the group read it.
type Gap struct {
	Time      time.Time `json:"time"`
	Topic     string    `json:"topic"`
	Partition int32     `json:"partition"`
	From      int64     `json:"from"`
	// Records is 0 if their number cannot be known.
	Records int64  `json:"records"`
	Reason  string `json:"reason"`
}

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

// File is the answer of GET /v1/files/{path}: the path's newest generation,
// with its past.
type File struct {
	Generation
	// Published is the generation now at the destination, or null.
	Published *Generation `json:"published"`
	// History is the generations before the newest, newest first.
	History []Generation `json:"history"`
}

// Query selects paths for GET /v1/files. Empty fields select all.
type Query struct {
	State  State
	Prefix string
	Source string
	After  string // a Page's Next
	Limit  int
}

// Page is the answer of GET /v1/files.
type Page struct {
	Files []Generation `json:"files"`
	// Next is empty on the last page.
	Next string `json:"next"`
}

// ReplayRequest is the body of POST /v1/replay. It names one path, or else
// every path that has the prefix.
type ReplayRequest struct {
	Path   string `json:"path,omitempty"`
	Prefix string `json:"prefix,omitempty"`
	// Failed keeps to paths whose newest generation has failed.
	Failed bool   `json:"failed,omitempty"`
	After  string `json:"after,omitempty"` // a ReplayPage's Next
}

// ReplayPage is the answer of POST /v1/replay.
type ReplayPage struct {
	Paths []Replayed `json:"paths"`
	// Next is empty on the last page.
	Next string `json:"next"`
}

// Replayed is a path that a replay covers.
type Replayed struct {
	Path string `json:"path"`
	// Refusal is why the path cannot be replayed; empty if that has begun.
	Refusal string `json:"refusal,omitempty"`
}

// Error is the body of any answer that is not a success.
type Error struct {
	Message string `json:"error"`
	Status  int    `json:"-"` // of the HTTP answer
}

func (e *Error) Error() string { return e.Message }
