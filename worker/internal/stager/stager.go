// Package stager takes in Kafka records, stages their chunks, and commits offsets.
// It owns the worker's memory budget.
//
// A record comes in through Receive (partition.go) and joins its file (file.go).
// Step then picks one of three ways for the file's chunks (plan.go): a whole file goes
// to the task runner to be merged from memory, a whole stripe becomes a part, and all
// else goes into a segment (segment.go). Once the ledger has recorded a chunk, its
// record is released and its offset can be committed (commit.go).
//
// A Stager belongs to one event loop, as package job describes.
package stager

import (
	"cmp"
	"math"
	"time"

	"chunkline/coordinator/api/wire"
	"chunkline/worker/internal/job"
	"chunkline/worker/internal/record"
)

const (
	defaultJobs = 256
	// maxFiles bounds the files that have chunks in memory.
	maxFiles = 8192
	// maxWaitingJobs also counts the jobs that report cancellations and conflicts, which
	// begin at once and, without a coordinator, all wait.
	maxWaitingJobs = 4096
)

// Config describes a stager.
type Config struct {
	Kafka Kafka
	// Merge carries out the merge of a file that is whole in memory, under the lease in
	// task. It calls done on the loop with the ledger's last view of the file, if any.
	Merge func(task *wire.Task, file *record.Bundle, done func(*wire.View))

	// Budget is the memory for records that wait or are being staged.
	Budget int64
	// Jobs bounds the jobs that stage chunks, and so the small files that are written at once. Memory limits large
	// ones long before. At 0 it is 256.
	Jobs int
	// Linger is how long a partial stripe waits for its next chunk.
	Linger time.Duration
	// MaxPath is the longest path that the destination takes.
	MaxPath   int
	Guarantee wire.Guarantee
	// EventsTopic and a dot must begin the name of any topic to reply to.
	EventsTopic string
	Group       string

	// FirstOffset, if set, returns where a ledger that is new to a partition begins to
	// read it, whatever the group has committed.
	FirstOffset func(record.Partition) int64
	// Filter, if set, leaves some files out.
	Filter Filter
}

// Stager is the consuming half of a worker.
type Stager struct {
	*job.Env
	Config
	now time.Time

	partitions    []*partition // those that are assigned, sorted
	allPartitions int          // the number in the pipeline's topics

	files       fileTable
	segments    segmentQueue
	references  referenceQueue
	deadLetters deadLetterQueue
	untrusted   batchQueue // the ledger counts each once by their order
	skipped     batchQueue
	skips       skips
	answered    answered
	memory      memory
	commits     commits

	jobs     int // that stage chunks or report to the ledger
	staged   Staged
	draining bool
	// loggedWait is the last path that was logged as waiting.
	loggedWait string

	// DestDown sends every file through segments, so that another worker can merge it.
	DestDown     bool
	kafkaProblem job.Problem
}

// New returns a stager that has no partitions yet.
func New(env *job.Env, c Config) *Stager {
	c.Jobs = cmp.Or(c.Jobs, defaultJobs)
	return &Stager{Env: env, Config: c, now: env.Now(), files: fileTable{byKey: map[fileKey]*file{}}}
}

// HasCapacity reports whether there is room for another batch.
func (s *Stager) HasCapacity() bool {
	return s.Memory() < s.Budget && len(s.files.byKey) < maxFiles && s.jobs < maxWaitingJobs &&
		!s.references.full(s.Budget) && !s.draining
}

// Step starts whatever is due. Call it after any other method or any job's result,
// and at least every job.Tick.
func (s *Stager) Step() {
	s.now = s.Now()
	s.resolveReferences()
	s.stepRetries()
	if s.draining {
		s.spillWhatCannotBeReread()
	} else {
		s.planFiles()
		s.compact()
		s.pauseIdlePartitions()
		s.spillStalledStripes()
	}
	s.flushSegments()
	s.produceDeadLetters()
	s.produceBatch(&s.untrusted, maxUntrusted, "dead letters", (*Stager).refuse)
	s.produceBatch(&s.skipped, maxSkipped, "the events topic", (*Stager).announceSkipped)
	s.commitOffsets()
}

// Drain begins to stop. The stager takes no more records, and stages only those that
// the partition's next owner could not read again.
func (s *Stager) Drain() { s.draining = true }

func (s *Stager) spillWhatCannotBeReread() {
	for _, f := range s.files.byAge {
		if !f.awaitingView {
			s.segments.chunks = append(s.segments.chunks, f.take((*pending).cannotBeReread)...)
		}
	}
}

// Busy reports whether chunks are on their way to the store.
func (s *Stager) Busy() bool { return s.jobs > 0 || len(s.segments.chunks) > 0 }

// start runs a job that counts against Config.Jobs.
func (s *Stager) start(job func() (then func())) {
	s.jobs++
	s.Go(func() func() {
		then := job()
		return func() {
			s.jobs--
			then()
		}
	})
}

// Problems returns what is wrong with Kafka, the staging area and the dead-letter topic.
func (s *Stager) Problems() (kafka, staging, deadLetters job.Problem) {
	return cmp.Or(s.kafkaProblem, s.skipped.problem, s.retryProblem()), cmp.Or(s.segments.problem, s.references.problem), cmp.Or(s.deadLetters.problem, s.untrusted.problem)
}

// Staged is the bytes that have reached the store, by the way that they took.
type Staged struct{ Parts, Segments, Whole int64 }

// Stats is a stager's figures at one moment.
type Stats struct {
	Staged        Staged
	Memory        int64
	AllPartitions int
	Assigned      []Progress
}

// Progress is how far an assigned partition has been committed.
type Progress struct {
	record.Partition
	Committed int64
	// Lag is the consumer lag: the number of records past the committed offset.
	Lag int64
	// AtEnd is when the stager had last read all that the partition held.
	AtEnd    time.Time
	LogStart int64
	// EndKnown is false while Kafka does not say where the partition ends. Lag is then the last that was known, or 0.
	EndKnown bool
}

// Stats returns the stager's figures.
func (s *Stager) Stats() Stats {
	stats := Stats{Staged: s.staged, Memory: s.Memory(), AllPartitions: s.allPartitions}
	for _, p := range s.partitions {
		committed := max(p.began, p.committed)
		lag := max(0, p.end-committed)
		if p.end == math.MaxInt64 { // it was assigned while it had no leader
			lag = 0
		}
		stats.Assigned = append(stats.Assigned, Progress{p.Partition, committed, lag, p.atEnd, p.logStart, p.endKnown})
	}
	return stats
}
