// Package transfer turns files into records, and keeps the journal in step with what Kafka has acknowledged. Read
// session.go first. A file waits in a queue (queue.go), gets a new or resumed generation (begin.go) and perhaps a base
// (sample.go, base.go), is read (read.go) and produced (encoder.go) without the bytes that its base has (delta.go),
// and has its acknowledgements journaled and its outcome reported (progress.go). resend.go sends a generation again, for some sites.
package transfer

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"chunkline/source/chunk"
	"chunkline/source/internal/journal"
	"chunkline/source/internal/model"
	"chunkline/source/internal/producer"
)

const (
	// maxOpen bounds the files that were begun and are not yet reported.
	maxOpen = 8 * model.MaxBatchFiles
	// A lane is a stripe's partition before it is taken modulo the number of partitions. lanes is where the
	// counter wraps, which leaves room in an int32 to add a file's stripes.
	lanes = 1 << 30

	// deltaShare is the part of the memory budget that signatures and the chunks being matched take.
	deltaShare = 4

	lastWriteTimeout = 2 * time.Second
)

var errClosed = errors.New("the session is closed")

// Config is a session's settings.
type Config struct {
	Producer producer.Config
	Journal  *journal.Journal
	Prefix   string // with its date placeholders
	Lineages model.Lineages
	Source   string
	ReplyTo  string
	Meta     chunk.Metadata
	// KeysID is a fingerprint of Producer.Envelope, for model.Entry.
	KeysID string
	// BrokersID is a fingerprint of the bootstrap brokers, for model.Entry.
	BrokersID string
	// Delta journals each file's signature, and sends recipes for the chunks whose bytes an earlier generation has.
	// The caller must read receipts, and send a file again after model.Entry.FailDelta.
	Delta bool
	// Mirror is the id of the mirror that all files belong to, if there is one. It needs Delta and Twins.
	Mirror string
	Twins  Twins
	// Watching is for a sender that answers for what earlier sessions sent. A version that was sent before then keeps
	// its generation, and only its last chunk goes again, which makes the pipelines repeat their receipts. If Kafka
	// loses records of a file that has no receipt, Close marks it in the journal as unfinished. Without Watching, a
	// file that has waited in a queue is sent as it is when its turn comes.
	Watching bool
	// Precedence is needed if any file has First.
	Precedence *Precedence

	// Begun, if set, is told of each generation before its first chunk is sent.
	Begun func(model.File, chunk.Generation)
	// OnOutcome is called once for each file given to Send, by saveProgress or Close, and never twice at a time.
	OnOutcome func(model.Outcome)
	// Advance is told of bytes that Kafka has, or that will not be sent. It must
	// not block.
	Advance func(bytes int64)
}

// Session sends files over one connection to Kafka. Its methods are for one
// goroutine, except that calls of Send may overlap each other.
type Session struct {
	cfg               Config
	ctx               context.Context // its cause is why the session ended
	fail              context.CancelCauseFunc
	producer          *producer.Producer
	origin            journal.Origin
	lane              atomic.Uint32 // of the next file's first stripe
	queues            [queueCount]chan []model.File
	readers           sync.WaitGroup // one for each queue
	ending            sync.Once
	firstSlots        *semaphore.Weighted
	openSlots         *semaphore.Weighted
	saver             sync.WaitGroup
	warnNoWriterCheck sync.Once // logs that writers cannot be detected

	saveNow chan struct{}
	saveMu  sync.Mutex // keeps the journal's writes, and the reports, in order

	mu    sync.Mutex // guards these two, and the progress of each transfer in them
	open  map[*transfer]struct{}
	dirty []*transfer // ahead of the journal
}

// Open waits for the topic, binds the journal to it, and returns a session, which lasts until ctx ends or
// something fails that is no single file's fault.
func Open(ctx context.Context, cfg Config) (*Session, error) {
	ctx, fail := context.WithCancelCause(ctx)
	if cfg.Delta {
		cfg.Producer.Reserved = cfg.Producer.Memory / deltaShare
	}
	p, err := producer.Connect(ctx, fail, cfg.Producer)
	if err != nil {
		fail(err)
		return nil, err
	}
	s := &Session{
		cfg: cfg, ctx: ctx, fail: fail, producer: p,
		openSlots: semaphore.NewWeighted(maxOpen), firstSlots: semaphore.NewWeighted(maxOpen),
		saveNow: make(chan struct{}, 1),
		open:    map[*transfer]struct{}{},
	}
	// Where the brokers do not name their cluster, their addresses are all that tells it from another.
	s.origin = journal.Origin{Cluster: cmp.Or(p.Topic.Cluster, cfg.BrokersID), Topic: p.Topic.ID, Brokers: cfg.BrokersID}
	if cfg.Journal != nil {
		err = cfg.Journal.Bind(ctx, s.origin)
	}
	if err == nil {
		err = s.trackJournal()
	}
	if err != nil {
		fail(err)
		p.Close()
		return nil, err
	}
	s.lane.Store(rand.Uint32N(lanes)) // so that short runs do not all start on one partition
	s.startQueues()
	s.saver.Go(s.saveLoop)
	return s, nil
}

// Context ends when the session can send no more, or when Kafka has lost what it sent.
func (s *Session) Context() context.Context { return s.ctx }

// CheckChunkSize says why not even a file with the shortest name could be sent.
func (s *Session) CheckChunkSize() error {
	_, err := s.newEntry(&transfer{file: model.File{Path: "a"}}, &model.Entry{}, nil)
	return err
}

// Flush waits until Kafka and the journal have everything, or the session has
// ended. No call of Send may follow.
func (s *Session) Flush() { s.end(s.producer.Flush) }

// Drain is Flush for a caller that goes on to wait for receipts, and watches Context meanwhile.
// It saves the round trips of asking whether Kafka still has the records.
func (s *Session) Drain() { s.end(s.producer.Drain) }

func (s *Session) end(flush func(context.Context)) {
	s.endQueues()
	flush(s.ctx)
	// Close waits only briefly for the journal, which many other runs may be using.
	if s.ctx.Err() == nil {
		if err := s.saveProgress(s.ctx); err != nil {
			s.fail(err)
		}
	}
}

// Close ends the session at once and reports the files that are left. It
// returns what had ended the session before, if anything had.
func (s *Session) Close() error {
	s.fail(errClosed)
	s.endQueues()
	s.producer.Close()
	s.saver.Wait()

	ctx, cancel := context.WithTimeout(context.WithoutCancel(s.ctx), lastWriteTimeout)
	defer cancel()
	err := s.saveProgress(ctx)
	cause := context.Cause(s.ctx)
	if errors.Is(cause, errClosed) && (err != nil || len(s.open) == 0) {
		cause = err
	}
	if truncated, ok := errors.AsType[*producer.TruncatedError](cause); ok && s.cfg.Watching {
		cause = errors.Join(cause, s.rewind(context.WithoutCancel(s.ctx), truncated))
	}
	for t := range s.open {
		s.cfg.OnOutcome(model.Outcome{File: t.file, Entry: t.entry, Err: cause, Interrupted: true})
	}
	return cause
}
