package engine

import (
	"context"
	"time"

	"chunkline/coordinator/api/wire"
	"chunkline/source/chunk"
	"chunkline/storage"
)

// Scheduler is the engine's only source of time and of concurrency.
type Scheduler interface {
	Now() time.Time
	// Sleep is for jobs. It fails only if ctx ends.
	Sleep(ctx context.Context, d time.Duration) error
	// Go runs job beside the loop, and then the function that job returns on
	// the loop. A job may block only in Sleep and in calls to the ports.
	Go(job func() (then func()))
}

// Coordinator is the line to the ledger.
type Coordinator interface {
	// Submit fails for good with wire.ErrNewEpoch or a *wire.Refusal. After any
	// other error op may have been applied, or may yet be.
	Submit(ctx context.Context, op *wire.Op) (*wire.Result, error)
	Heartbeat(ctx context.Context, beat *wire.Beat) (*wire.BeatReply, error)
}

// Kafka is what the engine asks of Kafka. What Kafka has to say comes in
// through Assign, Revoke, Receive, Truncate and Observe.
type Kafka interface {
	// Commit returns the offsets that Kafka acknowledged. It leaves out those
	// whose assignment has ended.
	Commit(ctx context.Context, offsets []Offset) ([]Offset, error)
	// Position reads the group's offset, and then the partition's bounds.
	Position(ctx context.Context, partition Partition) (Bounds, GroupOffset, error)
	// EndOfEpoch returns the offset at which records of a later leader epoch than
	// the given one begin, or the log's end.
	EndOfEpoch(ctx context.Context, partition Partition, epoch int32) (int64, error)
	DeadLetter(ctx context.Context, letter Letter) error
	// Notify writes events, in order, and returns once Kafka has them.
	Notify(ctx context.Context, notices []*wire.Notice) error
	// Reread passes each record that Kafka still has of origin to each, outside
	// the group, for as long as that returns true.
	Reread(ctx context.Context, origin *wire.Origin, each func(Record) bool) error
	// Pause stops or resumes the fetching of a partition. It does not block.
	Pause(partition Partition, paused bool)
}

// Executors are what runs when a file has been published.
type Executors interface {
	// Run runs the named executor once, within its time limit.
	Run(ctx context.Context, name string, notice *wire.Notice) error
}

// Directory is a destination whose files are written as drafts.
type Directory interface {
	viewer
	Probe(ctx context.Context) error
	Begin(ctx context.Context, lease storage.Lease, w storage.Write) (storage.Draft, error)
	// Drafts lists the drafts of a path, or with "" of all paths.
	Drafts(ctx context.Context, path string) ([]storage.DraftName, error)
	// Revoke succeeds for a draft that is gone.
	Revoke(ctx context.Context, name storage.DraftName) error
}

// viewer is what both kinds of destination can do.
type viewer interface {
	Look(ctx context.Context, path string) (*storage.Object, error)
}

// Partition names a partition.
type Partition struct {
	Topic  string
	Number int32
}

// Assignment is one spell of owning a partition.
type Assignment struct {
	Partition
	TopicID []byte
	// Serial tells this spell from earlier ones.
	Serial uint64
}

func (a Assignment) wire() *wire.Partition {
	return &wire.Partition{Topic: a.Topic, Number: a.Number, TopicId: a.TopicID}
}

// Offset is the next offset to read under an assignment.
type Offset struct {
	Assignment
	Next int64
	// LeaderEpoch is that of the last record read, by which Kafka can later tell
	// whether the log was truncated below Next.
	LeaderEpoch int32

	// What the assignment has committed, and where it began.
	committed, least int64
	truncations      int
}

// NoEpoch stands for a leader epoch that is not known.
const NoEpoch int32 = -1

func wireEpoch(epoch int32) *int32 {
	if epoch < 0 {
		return nil
	}
	return &epoch
}

// GroupOffset is the offset that Kafka has for the group.
type GroupOffset struct {
	Offset      int64 // negative if there is none
	LeaderEpoch int32
	Committer
}

// Committer is the ledger for which an offset was committed. It is empty after a
// released worker or an operator.
type Committer struct{ Cluster, Epoch string }

// Start is where the reading of a partition begins.
type Start struct {
	Offset      int64
	LeaderEpoch int32
	replayUntil int64
}

// Truncation is records that a partition had and no longer has: those from First
// up to End that were of LeaderEpoch or an earlier one.
type Truncation struct {
	Partition
	First, End  int64
	LeaderEpoch int32
}

// Bounds is the stretch of a partition that can be read.
type Bounds struct {
	Partition
	Start, End int64
}

// Batch is consecutive records of one partition.
type Batch struct {
	Bounds
	Records []Record
}

// Record is a Kafka record. With neither Chunk nor Fault, it only takes up an
// offset, as a transaction's marker does.
type Record struct {
	Offset      int64
	LeaderEpoch int32
	Chunk       *chunk.Record
	Fetch       *Fetch // where Chunk's value lies, unless that has memory of its own
	Fault       *chunk.Error
	// Headers are those of a record with a Fault, shortened.
	Headers []chunk.Header
}

// Letter is a dead letter.
type Letter struct {
	Partition
	Offset  int64
	Reason  string
	Headers []chunk.Header
}
