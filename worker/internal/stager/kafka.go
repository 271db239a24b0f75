package stager

import (
	"context"

	"chunkline/coordinator/api/wire"
	"chunkline/source/chunk"
	"chunkline/worker/internal/record"
)

// Kafka is what the stager asks of Kafka. What Kafka has to say comes in through
// Assign, Revoke, Receive, Truncate and Observe.
type Kafka interface {
	// Commit returns the offsets that Kafka acknowledged. It leaves out those
	// whose assignment has ended.
	Commit(ctx context.Context, offsets []Offset) ([]Offset, error)
	// Position reads the group's offset, and then the partition's bounds.
	Position(ctx context.Context, partition record.Partition) (Bounds, GroupOffset, error)
	// DeadLetter produces to the dead-letter topic.
	DeadLetter(ctx context.Context, letters ...DeadLetter) error
	// Notify produces events.
	Notify(ctx context.Context, events []*wire.Event) error
	// Reread calls each with the records that Kafka still has of origin, until it returns false.
	Reread(ctx context.Context, origin *wire.Origin, each func(record.Record) bool) error
	// Pause stops or resumes the fetching of a partition. It does not block.
	Pause(partition record.Partition, paused bool)
}

// Assignment is a partition, from when the group assigns it until it is revoked.
type Assignment struct {
	record.Partition
	TopicID []byte
	// Serial tells this assignment from earlier ones of the same partition.
	Serial uint64
}

func (a Assignment) wire() *wire.Partition {
	return &wire.Partition{Topic: a.Topic, Number: a.Number, TopicId: a.TopicID}
}

// Offset is an offset to commit under an assignment.
type Offset struct {
	Assignment
	Next int64
	// LeaderEpoch is that of the last record read, by which Kafka can later tell
	// whether the log was truncated below Next.
	LeaderEpoch int32
	// Unfinished is the first record of any file that is not finished, or Next. A ledger that
	// takes the place of a lost one reads from there.
	Unfinished int64

	// These are the partition's fields of the same names as the commit began.
	committed, began int64
	truncations      int
}

// GroupOffset is the offset that Kafka has for the group.
type GroupOffset struct {
	Offset      int64 // negative if there is none
	LeaderEpoch int32
	Unfinished  *int64 // nil if the commit does not say
	Committer
}

// Committer is the ledger for which an offset was committed. It is empty if an
// operator or a worker of the first release committed it.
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
	record.Partition
	First, End  int64
	LeaderEpoch int32
}

// Bounds is a partition's log start offset and high watermark.
type Bounds struct {
	record.Partition
	Start, End int64
}

// Batch is consecutive records of one partition.
type Batch struct {
	Bounds
	Records []record.Record
}

// DeadLetter describes a record that cannot be used.
type DeadLetter struct {
	record.Partition
	Offset    int64
	Reason    string
	Retryable bool
	Retried   bool
	Headers   []chunk.Header
}
