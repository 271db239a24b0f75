// Package api is the coordinator's HTTP API: the JSON that it answers with,
// and a client for it.
package api

import (
	"fmt"
	"time"

	"chunkline/source/event"
)

// The API shows a generation as events do.
type (
	State      = event.State
	Generation = event.Generation
	Chunks     = event.Chunks
	Range      = event.Range
)

// The states of a generation.
const (
	Receiving  = event.Receiving
	Merging    = event.Merging
	Published  = event.Published
	Superseded = event.Superseded
	Failed     = event.Failed
)

// Status is the answer of GET /v1/status.
type Status struct {
	// Leader is empty while there is none. The rest is then what the node that
	// answered last knew.
	Leader string `json:"leader"`
	// AnsweredBy is the id of the node whose knowledge this is.
	AnsweredBy string `json:"answered_by,omitempty"`
	// Receiver is set if this is chunkline receive, whose one node and one worker are one process.
	Receiver bool `json:"receiver,omitempty"`
	// AsOf is now if there is a leader, and otherwise the time of the last log entry
	// that the node has read. It is absent if it has read none, and the counts then mean nothing.
	AsOf time.Time `json:"as_of,omitzero"`
	// WorkersAsOf is when the list of workers was current. It is absent if the node knows
	// nothing of workers, and the empty list then does not mean that none is running.
	WorkersAsOf time.Time `json:"workers_as_of,omitzero"`

	Nodes   []Node   `json:"nodes"`
	Workers []Worker `json:"workers"`
	// WaitingWorkers run, but wait for Kafka, the store or the coordinators before they begin.
	WaitingWorkers []WaitingWorker `json:"waiting_workers,omitempty"`
	// GoneWorkers have ceased without a clean stop, and have been neither replaced nor acknowledged.
	GoneWorkers []GoneWorker `json:"gone_workers,omitempty"`
	// Progress is the lag of the whole group.
	Progress Progress `json:"progress,omitzero"`
	// Filter is absent if no running worker leaves files out.
	Filter *Filter `json:"filter,omitempty"`
	// Problems are what is broken now: a worker, a store, a coordinator, an executor or a file that is stuck.
	Problems []string `json:"problems"`
	// Warnings are what weakens a guarantee or needs attention, while files still arrive.
	Warnings []string `json:"warnings,omitempty"`
	// Mentions are the known paths that the problems and the warnings quote.
	Mentions []Mention `json:"mentions,omitempty"`
	Pipeline *Pipeline `json:"pipeline,omitempty"`
	Epoch    string    `json:"epoch"`
	// Site is the id by which senders know this pipeline, which is that of its destination.
	Site string `json:"site,omitempty"`

	Files    Counts `json:"files"`
	Segments int    `json:"segments"`
	Totals   Totals `json:"totals"`
	// StalledSeconds is the longest that a generation has now gone without a
	// new chunk, counting only time in which the group had caught up.
	StalledSeconds float64 `json:"stalled_seconds"`
	// Floors are the commit watermarks that unfinished files hold back under at-least-once.
	Floors []Floor `json:"floors,omitempty"`

	// HeldMarkers are up to 50 of the markers that wait for the rest of their directories.
	HeldMarkers []HeldMarker `json:"held_markers,omitempty"`
	// MoreHeldMarkers is how many are left out of those.
	MoreHeldMarkers int `json:"more_held_markers,omitempty"`
	// Superseding are up to 50 paths whose last three versions were each superseded before they could be published.
	Superseding []string `json:"superseding,omitempty"`

	// QueuedEvents have not reached Kafka yet.
	QueuedEvents int  `json:"queued_events"`
	Runs         Runs `json:"executors"`

	// Replacements are files published over one from another sender.
	Replacements       int64         `json:"replacements"`
	RecentReplacements []Replacement `json:"recent_replacements,omitempty"`

	Kept Kept `json:"kept"`
	// Mirrors are those of which the pipeline has a manifest.
	Mirrors []Mirror `json:"mirrors,omitempty"`

	DeadLetters       int64        `json:"dead_letters"`
	RecentDeadLetters []DeadLetter `json:"recent_dead_letters,omitempty"`
	Gaps              int64        `json:"gaps"`
	RecentGaps        []Gap        `json:"recent_gaps,omitempty"`
	// OpenGaps is how many of the latest gaps are neither made good nor acknowledged.
	OpenGaps int64 `json:"open_gaps,omitempty"`
	// AwaitedSenders are up to 100 of the senders that have yet to say that they owe nothing after those gaps.
	AwaitedSenders []string `json:"awaited_senders,omitempty"`
	// MoreAwaitedSenders is how many are left out of those.
	MoreAwaitedSenders int `json:"more_awaited_senders,omitempty"`

	// Senders are up to 100 of those whose heartbeats have been read, the silent ones first.
	Senders []Sender `json:"senders,omitempty"`
	// MoreSenders is how many are left out of those.
	MoreSenders int `json:"more_senders,omitempty"`

	// ForeignOffsets are those that were ignored within the last week.
	ForeignOffsets []ForeignOffset `json:"foreign_offsets,omitempty"`
}

// Mention is a path that a sentence of the status quotes.
type Mention struct {
	// Quoted is the path as the sentence has it, with its quotation marks and escapes.
	Quoted string `json:"quoted"`
	Path   string `json:"path"`
}

// Node is a coordinator.
type Node struct {
	ID      string `json:"id"`
	Address string `json:"address"`
	// State is leader, follower or unreachable. Without a leader it is reachable or
	// unreachable, as the node that answered found just now.
	State string `json:"state"`
	// LastSeen is when the node that answered last knew it to be up. It is absent if it never did.
	LastSeen time.Time `json:"last_seen,omitzero"`
	// Problem is what is wrong with it, as it also appears among the status's problems.
	Problem string `json:"problem,omitempty"`
}

// Worker is a worker that the leader has lately heard from.
type Worker struct {
	ID         string      `json:"id"`
	LastSeen   time.Time   `json:"last_seen"`
	Partitions []Partition `json:"partitions"`
	// Silent is set if its heartbeats are overdue, so that its figures are old.
	Silent bool `json:"silent,omitempty"`
	// Lag is the consumer lag of its partitions, the records past their committed offsets, as it last knew it.
	Lag int64 `json:"lag"`
	// Progress is that lag if it is current.
	Progress Progress `json:"progress,omitzero"`
	// Bytes is what it has staged or merged from memory since it joined.
	Bytes    int64    `json:"bytes"`
	Tasks    int      `json:"tasks"`
	Problems []string `json:"problems,omitempty"`
	Warnings []string `json:"warnings,omitempty"`
	// Store is what the worker found when it probed the store.
	Store []string `json:"store,omitempty"`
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
	// Guarantee is exactly-once, at-least-once or at-most-once.
	Guarantee   string `json:"guarantee"`
	EventsTopic string `json:"events_topic"`
	// Executors are those that every worker runs: exec and webhook for those of the flags, and others by their names.
	Executors []string `json:"executors"`
	// Filter chooses the files that a cluster takes, and is left out if it takes all. In a change it replaces the whole filter.
	Filter *Globs `json:"filter,omitempty"`
	// Signatures is required if workers refuse records that no trusted sender has signed, and otherwise left
	// out. In a change, optional ends that.
	Signatures string `json:"signatures,omitempty"`
	// NewDirectory, in a change, says that the destination directory was replaced on purpose.
	NewDirectory bool `json:"new_directory,omitempty"`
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

// Gap is a range of offsets that Kafka lost before the group read it.
type Gap struct {
	Time      time.Time `json:"time"`
	Topic     string    `json:"topic"`
	Partition int32     `json:"partition"`
	From      int64     `json:"from"`
	// Records is 0 if their number cannot be known.
	Records int64  `json:"records"`
	Reason  string `json:"reason"`
}

// ForeignOffset is an offset that another cluster committed for this one's group.
type ForeignOffset struct {
	Time      time.Time `json:"time"`
	Topic     string    `json:"topic"`
	Partition int32     `json:"partition"`
	Offset    int64     `json:"offset"`
	Cluster   string    `json:"cluster"`
}

// File is the answer of GET /v1/files/{path}: the path's newest generation,
// with its past.
type File struct {
	Generation
	// Published is the generation now at the destination, or null.
	Published *Generation `json:"published"`
	// LastPublished is set in its place while that generation is being restored, or has failed to be.
	LastPublished *Generation `json:"last_published,omitempty"`
	// History is the generations before the newest, newest first.
	History []Generation `json:"history"`
	// Cancelled is set if the newest generation has failed only because its sender gave it up.
	Cancelled bool `json:"cancelled,omitempty"`
	// Mirrored is set if the newest generation belongs to a mirror, whose sender repairs it.
	Mirrored bool `json:"mirrored,omitempty"`
}

// Query selects paths for GET /v1/files. Empty fields select all.
type Query struct {
	State  State
	Prefix string
	Source string
	Since  time.Time // the earliest that the newest generation was updated
	After  string    // a Page's Next
	Limit  int
	// Contains is any part of the path, whatever its case and accents. A page of such a search covers a
	// bounded number of paths, so it may be short or empty and still have a Next.
	Contains string
	// Newest lists the paths that changed last first, and not in the order of their names.
	Newest bool
	// Count asks for the page's Total.
	Count bool
}

// OnlyByState reports whether the query has no filter but the state.
func (q Query) OnlyByState() bool {
	return q == Query{State: q.State, After: q.After, Limit: q.Limit, Newest: q.Newest, Count: q.Count}
}

// Page is the answer of GET /v1/files.
type Page struct {
	Files []Generation `json:"files"`
	// Cancelled are the paths among the files that have failed only because their senders gave them up.
	Cancelled []string `json:"cancelled,omitempty"`
	// Total is how many paths match on all pages together, if that was asked for.
	Total *int64 `json:"total,omitempty"`
	// TotalIsPartial is set if the count stopped after 100,000 paths, so that more may match.
	TotalIsPartial bool `json:"total_is_partial,omitempty"`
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
	// Warning is why the replay, though it has begun, will not deliver the file by itself.
	Warning string `json:"warning,omitempty"`
}

// CancelRequest is the body of POST /v1/cancel.
type CancelRequest struct {
	Path string `json:"path"`
}

// Error is the body of any answer that is not a success.
type Error struct {
	Message string `json:"error"`
	Status  int    `json:"-"` // of the HTTP answer
}

// Errorf returns an *Error with the given HTTP status.
func Errorf(status int, format string, args ...any) error {
	return &Error{Status: status, Message: fmt.Sprintf(format, args...)}
}

func (e *Error) Error() string { return e.Message }
