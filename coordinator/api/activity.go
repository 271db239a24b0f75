package api

import "time"

// Totals count what has happened to generations since the ledger began.
type Totals struct {
	Published  int64 `json:"published"`
	Restored   int64 `json:"restored"`
	Superseded int64 `json:"superseded"`
	Failed     int64 `json:"failed"`
	// Cancelled are those of the failed that their senders gave up. They are counted from ledger format 3 on.
	Cancelled int64 `json:"cancelled"`
	// Bytes are those of the published and the restored.
	Bytes int64 `json:"bytes"`
}

// Sources is the answer of GET /v1/sources.
type Sources struct {
	Sources []Source `json:"sources"`
}

// Source is a sender.
type Source struct {
	Name     string    `json:"name"`
	LastSeen time.Time `json:"last_seen"`
	Totals
	// Replacements are its files that were published over another sender's.
	Replacements int64 `json:"replacements"`
}

// Replacement is a file published over one from another sender.
type Replacement struct {
	Time     time.Time `json:"time"`
	Path     string    `json:"path"`
	Source   string    `json:"source"`
	Replaced string    `json:"replaced"`
}

// Floor is a partition's commit watermark, with the unfinished file that holds it back.
type Floor struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	Offset    int64  `json:"offset"`
	Path      string `json:"path"`
}

// Runs are the executors' runs that have not succeeded yet.
type Runs struct {
	Pending int `json:"pending"`
	// Failing are those of them that have failed at least once.
	Failing int `json:"failing"`
	// Failures are the oldest of those.
	Failures []Run `json:"failures,omitempty"`
}

// Run is one executor's work on one event.
type Run struct {
	EventID  string `json:"event_id"`
	Executor string `json:"executor"`
	Path     string `json:"path"`
	Attempts int    `json:"attempts"`
	Error    string `json:"error"`
	// Parked means that only an operator's retry will run it again.
	Parked bool `json:"parked"`
}

// Action is what an operator does about a failing run.
type Action string

// The actions.
const (
	Retry Action = "retry" // now, without waiting for the backoff
	Drop  Action = "drop"
)

// Intervention is the body of POST /v1/executors. It applies to the failing
// runs of one event, or to all.
type Intervention struct {
	Action  Action `json:"action"`
	EventID string `json:"event_id,omitempty"`
	All     bool   `json:"all,omitempty"`
}

// Intervened is the answer of POST /v1/executors.
type Intervened struct {
	Runs int64 `json:"runs"`
}

// HeldMarker is a marker that is not published yet, because a file that it follows is not.
type HeldMarker struct {
	Path   string `json:"path"`
	Reason string `json:"reason"`
	// Failed is set if that file has failed, so that the marker will not go by itself.
	Failed bool `json:"failed"`
}

// Kept is how much has been kept of the files that were replaced.
type Kept struct {
	// Beside is all that was kept for good, of which consumers may have taken some since.
	Beside Amount `json:"beside"`
	// Versions is what .chunkline/versions holds.
	Versions Amount `json:"versions"`
	// KeepVersions and KeepForSeconds are the settings of the worker that joined last.
	KeepVersions   int     `json:"keep_versions"`
	KeepForSeconds float64 `json:"keep_for_seconds"`
}

// Amount is a number of files, and their bytes.
type Amount struct {
	Files int64 `json:"files"`
	Bytes int64 `json:"bytes"`
}
