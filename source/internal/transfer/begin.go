package transfer

import (
	"crypto/rand"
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

	entry    journal.Entry // only State and Acked change
	inFlight []*flight     // in the file's order, from the first chunk not acknowledged
	err      error         // why the file was given up
	dirty    bool
}

// begin journals a generation for each file, or finds the one to resume.
func (s *Session) begin(files []tree.File) []*transfer {
	transfers, paths := make([]*transfer, len(files)), make([]string, len(files))
	s.mu.Lock()
	for i, f := range files {
		transfers[i], paths[i] = &transfer{file: f}, f.Path
		s.open[transfers[i]] = struct{}{}
	}
	s.mu.Unlock()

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
	if t.entry, t.err = s.newEntry(t.file, old.Created); t.err != nil {
		return
	}
	if old.Stamp == t.file.Stamp {
		t.entry.Resends = old.Resends
	}
	stripes := (chunks(&t.entry)-1)/t.entry.Stripe + 1
	s.lane = int32((int64(s.lane) + stripes) % lanes)
	// No worker has heard of a generation that was begun for a topic which had
	// already gone, and cancelling it would report a failure out of nothing.
	if obstacle != "" && (old.TopicID == t.entry.TopicID || old.Acked.Chunks > 0) {
		t.replaced = cancellation(&old, obstacle)
	}
}

// obstacle says why an unfinished generation cannot go on with f, if it cannot.
func (s *Session) obstacle(old journal.Entry, f tree.File) string {
	switch {
	case old.Stamp != f.Stamp:
		return "the file " + tree.ErrChanged.Error()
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

// newEntry makes a generation of f that is newer than after, whatever the clock says.
func (s *Session) newEntry(f tree.File, after time.Time) (journal.Entry, error) {
	now := time.Now().UTC()
	e := journal.Entry{
		Path: f.Path, Created: now, ID: rand.Text(), State: journal.Sending, Updated: now,
		Stamp: f.Stamp, TopicID: s.producer.Topic.ID, Source: s.cfg.Source, ReplyTo: s.cfg.ReplyTo, Lane: s.lane,
	}
	if !now.After(after) {
		e.Created = after.Add(time.Nanosecond)
	}
	var err error
	if e.ChunkSize, err = s.producer.ChunkSize(headers(&e)); err != nil {
		return journal.Entry{}, err
	}
	e.Stripe = chunk.StripeLength(e.ChunkSize, f.Stamp.Size, 0)
	return e, nil
}

func headers(e *journal.Entry) chunk.File {
	return chunk.File{
		Generation: e.Generation(), ChunkSize: e.ChunkSize, Size: e.Stamp.Size, Stripe: e.Stripe,
		Source: e.Source, ReplyTo: e.ReplyTo, ModTime: e.Stamp.ModTime(), Mode: &e.Stamp.PermBits,
	}
}

func cancellation(e *journal.Entry, reason string) *chunk.Record {
	return &chunk.Record{File: chunk.File{Generation: e.Generation()}, Cancel: reason}
}

// chunks counts one for an empty file.
func chunks(e *journal.Entry) int64 { return max(1, (e.Stamp.Size+e.ChunkSize-1)/e.ChunkSize) }
