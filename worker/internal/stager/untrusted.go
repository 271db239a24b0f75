package stager

import (
	"encoding/json"
	"time"

	"chunkline/coordinator/api/wire"
	"chunkline/source/chunk"
	"chunkline/source/event"
	"chunkline/worker/internal/record"
)

// Anyone who may write to the topic can send any number of untrusted records. So they
// become dead letters a batch at a time: one produce request, one log line, and one small
// Raft log entry for each partition. Records that a retry refuses again go the same way,
// since their reason may have changed, but the retry itself tells the ledger of them.

const (
	maxUntrusted = 1000 // in a batch
	maxSamples   = 10
	// A generation is answered once in this time, however many of its records come.
	answerInterval = 5 * time.Second
	maxAnswered    = 4096
)

// answered is the generations whose unopened records have lately caused an event.
type answered struct {
	keys  map[answerKey]bool
	since time.Time
}

type answerKey struct {
	chunk.Generation
	resend int64
	keyID  string
}

// first reports whether r's sender has yet to be answered, and notes that it will be.
func (a *answered) first(r *record.Refusal, now time.Time) bool {
	if a.keys == nil || len(a.keys) >= maxAnswered || now.Sub(a.since) >= answerInterval {
		a.keys, a.since = map[answerKey]bool{}, now
	}
	key := answerKey{r.Named.Generation, r.Named.Resend, r.KeyID}
	defer func() { a.keys[key] = true }()
	return !a.keys[key]
}

func (s *Stager) addUntrusted(r *pending) {
	if retry := r.partition.retrying; retry != nil {
		retry.refuse(r.Record)
	} else {
		r.answer = r.Refusal.Answerable() && s.answered.first(r.Refusal, s.now)
	}
	s.untrusted.records = append(s.untrusted.records, r)
}

// refuse produces the dead letters, answers the validly signed records, and tells the ledger.
func (s *Stager) refuse(batch []*pending) error {
	var letters []DeadLetter
	var events []*wire.Event
	var ops []*wire.Untrusted
	opOf := map[record.Partition]*wire.Untrusted{}
	for _, r := range batch {
		letter := newDeadLetter(r)
		if letters = append(letters, letter); letter.Retried {
			continue
		}
		op := opOf[letter.Partition]
		if op == nil {
			op = &wire.Untrusted{Partition: r.partition.wire()}
			ops, opOf[letter.Partition] = append(ops, op), op
		}
		addLetter(op, letter, r.Refusal.Named)
		if r.answer {
			notice, err := s.rejection(r.Refusal, r.Fault.Reason)
			if err != nil {
				return err
			}
			events = append(events, notice)
		}
	}
	if err := s.Kafka.DeadLetter(s.Ctx, letters...); err != nil {
		return err
	}
	first := letters[0]
	s.Log.Warn("dead letters", "count", len(letters), "topic", first.Topic, "partition", first.Number, "first_offset", first.Offset, "first_reason", first.Reason)
	if len(events) > 0 {
		if err := s.Kafka.Notify(s.Ctx, events); err != nil {
			return err
		}
	}
	for _, op := range ops {
		if _, err := s.Submit(s.Ctx, &wire.Op{Kind: &wire.Op_Untrusted{Untrusted: op}}); err != nil {
			return err
		}
	}
	return nil
}

func addLetter(op *wire.Untrusted, letter DeadLetter, named *chunk.File) {
	op.Offsets = wire.Ranges(op.Offsets).With(letter.Offset, letter.Offset+1)
	if letter.Retryable {
		op.Retryable = wire.Ranges(op.Retryable).With(letter.Offset, letter.Offset+1)
	}
	if len(op.Samples) < maxSamples {
		sample := &wire.DeadLetter{Offset: letter.Offset, Reason: letter.Reason}
		if named != nil {
			sample.Key = wire.NewKey(named.Generation)
		}
		op.Samples = append(op.Samples, sample)
	}
}

// rejection returns the event that tells a key's holder that its record was refused. It
// leaves out the sender's name, which is not verified.
func (s *Stager) rejection(r *record.Refusal, why string) (*wire.Event, error) {
	f := r.Named
	e := event.New(event.TypeRejected, s.Group, event.Generation{
		Path: f.Path, State: event.Rejected, ID: f.ID, Created: f.Created, Updated: s.Now().UTC(),
		Chunks: event.Chunks{Missing: []event.Range{}}, Reason: chunk.Shorten(why, 512), Key: r.KeyID, Site: s.Terms().Site, Resend: f.Resend,
	})
	body, err := json.Marshal(e)
	notice := &wire.Event{Id: e.ID, Path: f.Path, Body: body}
	if s.mayReplyTo(f.ReplyTo) {
		notice.ReplyTo = f.ReplyTo
	}
	return notice, err
}
