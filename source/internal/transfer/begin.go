package transfer

import (
	"crypto/rand"
	"maps"
	"time"

	"chunkline/source/chunk"
	"chunkline/source/internal/journal"
	"chunkline/source/internal/tree"
)

// resumeWithin is well inside the week after which, by default, Kafka drops the
// first chunks and the ledger gives up on the generation.
const resumeWithin = 3 * 24 * time.Hour

// transfer is one file on its way.
type transfer struct {
	file    tree.File
	resumed bool
	asking  bool // the journal has it as sent, and stays so

	// replaced is the path's unfinished generation, which is to be cancelled.
	replaced *chunk.Record

	entry    journal.Entry // only State, Acked, Positions, SHA256 and Writer change
	inFlight []*flight     // in the file's order, from the first chunk not acknowledged
	err      error         // why the file was given up
	dirty    bool
}

// track makes sure that the files are reported.
func (s *Session) track(files []tree.File) []*transfer {
	transfers := make([]*transfer, len(files))
	s.mu.Lock()
	defer s.mu.Unlock()
	for i, f := range files {
		transfers[i] = &transfer{file: f}
		s.open[transfers[i]] = struct{}{}
	}
	return transfers
}

// begin journals a generation for each file, or finds the one to resume.
func (s *Session) begin(files []tree.File) []*transfer {
	transfers, paths := s.track(files), make([]string, len(files))
	for i, f := range files {
		paths[i] = f.Path
	}
	err := s.cfg.Journal.Update(s.ctx, paths, func(i int, old journal.Entry) journal.Entry {
		if s.plan(transfers[i], old); transfers[i].asking {
			return old
		}
		return transfers[i].entry
	})
	if err != nil {
		s.fail(err)
	}
	return transfers
}

func (s *Session) plan(t *transfer, old journal.Entry) {
	if s.cfg.Ask && old.State == journal.Sent && s.obstacle(old, t.file) == "" {
		t.entry, t.asking = old, true
		t.entry.State = journal.Sending
		return
	}
	var obstacle string
	if old.State == journal.Sending {
		if obstacle = s.obstacle(old, t.file); obstacle == "" {
			t.entry, t.resumed = old, true
			return
		}
	}
	s.renew(t, old, obstacle)
}

// renew gives t a new generation. If the old one is unfinished, it is to be
// cancelled for the given reason.
func (s *Session) renew(t *transfer, old journal.Entry, reason string) {
	if t.entry, t.err = s.newEntry(t.file, &old); t.err != nil {
		return
	}
	if old.Stamp == t.file.Stamp {
		t.entry.Resends = old.Resends
	}
	stripes := uint32((chunks(&t.entry)-1)/t.entry.Stripe + 1)
	t.entry.Lane = int32((s.lane.Add(stripes) - stripes) % lanes)

	log, now := s.cfg.Producer.Log, t.entry.Updated
	if old.Misdated(now) {
		log.Warn("the path's last generation was dated by a clock that was far ahead; sending it afresh", "path", old.Path, "created", old.Created)
		return
	}
	if t.entry.Created.Sub(now) > time.Hour {
		log.Warn("the clock is behind the path's last generation; the coordinator refuses the next unless it is this clock that is wrong", "path", old.Path, "created", old.Created)
	}
	// No worker has heard of a generation that was begun for a topic which had
	// already gone, and cancelling it would report a failure out of nothing.
	if old.State == journal.Sending && (old.TopicID == t.entry.TopicID || old.Acked.Chunks > 0) {
		t.replaced = cancellation(&old, reason)
	}
}

// obstacle says why an unfinished generation cannot go on with f, if it cannot.
func (s *Session) obstacle(old journal.Entry, f tree.File) string {
	switch {
	case old.Stamp != f.Stamp:
		return "the file " + tree.ErrChanged.Error()
	case !sound(&old):
		return "its entry in the sender's journal is damaged"
	case old.State == journal.Sending && old.Writer:
		// Chunks that were in flight might come again with other bytes.
		return "the file was open for writing when the sender stopped"
	case old.Misdated(time.Now()):
		return "the sender's clock was far ahead"
	case old.State == journal.Sending && !maps.Equal(old.Meta, s.cfg.Meta):
		return "the sender now has other metadata"
	case old.State == journal.Sending && s.cfg.Producer.ChunkSize > 0 && old.ChunkSize > s.cfg.Producer.ChunkSize:
		return "the sender now has a smaller chunk size"
	case old.TopicID != s.producer.Topic.ID:
		return "the topic was deleted while the file was being sent"
	case s.cfg.ReplyTo != "" && old.ReplyTo != s.cfg.ReplyTo:
		return "the sender now takes its receipts from another topic"
	case old.State == journal.Sending && time.Since(old.Updated) > resumeWithin:
		return "the sender was stopped for too long to resume"
	case !s.producer.Fits(headers(&old)):
		return "its chunks no longer fit the topic's limit or the sender's memory"
	}
	return ""
}

// newEntry makes a generation of f that follows previous.
func (s *Session) newEntry(f tree.File, previous *journal.Entry) (journal.Entry, error) {
	now := time.Now().UTC()
	e := journal.Entry{
		Path: f.Path, ID: rand.Text(), State: journal.Sending, Updated: now,
		Stamp: f.Stamp, TopicID: s.producer.Topic.ID, Source: s.cfg.Source, ReplyTo: s.cfg.ReplyTo, Meta: s.cfg.Meta,
	}
	e.Follow(previous, now)
	var err error
	if e.ChunkSize, err = s.producer.ChunkSize(headers(&e)); err != nil {
		return journal.Entry{}, err
	}
	e.Stripe = chunk.StripeLength(e.ChunkSize, f.Stamp.Size, 0)
	return e, nil
}

func headers(e *journal.Entry) chunk.File {
	f := chunk.File{
		Generation: e.Generation(), ChunkSize: e.ChunkSize, Size: e.Stamp.Size, Stripe: e.Stripe,
		Source: e.Source, ReplyTo: e.ReplyTo, Meta: e.Meta,
	}
	if f.Size != chunk.UnknownSize { // a stream has neither
		f.ModTime, f.Mode = e.Stamp.ModTime(), &e.Stamp.PermBits
	}
	return f
}

func cancellation(e *journal.Entry, reason string) *chunk.Record {
	return &chunk.Record{File: chunk.File{Generation: e.Generation()}, Cancel: reason}
}

// sound reports whether an entry's numbers describe a transfer that can go on.
func sound(e *journal.Entry) bool {
	return e.ChunkSize > 0 && e.Stripe > 0 && e.Lane >= 0 && e.Lane < lanes && e.Acked.Chunks >= 0 && e.Acked.Chunks < chunks(e)
}

// chunks counts one for an empty file.
func chunks(e *journal.Entry) int64 { return max(1, (e.Stamp.Size+e.ChunkSize-1)/e.ChunkSize) }
