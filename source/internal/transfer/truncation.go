package transfer

import (
	"context"
	"time"

	"chunkline/source/internal/model"
	"chunkline/source/internal/producer"
)

// A generation whose records Kafka has lost is sent again from its first chunk, under
// the same id. Workers ignore the chunks that they have, so a file that was read in
// time is not published twice. Once a site on the roster has it, it goes only to the others.

// checkResumed restarts a resumed file from its first chunk if Kafka has lost chunks that the journal lists as
// acknowledged.
func (s *Session) checkResumed(t *transfer) {
	if !s.producer.Lost(s.ctx, t.entry.Positions) {
		s.producer.Track(t.entry.Positions)
		return
	}
	s.cfg.Producer.Log.Warn("Kafka has lost chunks that it had acknowledged; sending the file from its start", "path", t.file.Path)
	s.mu.Lock()
	defer s.mu.Unlock()
	t.entry.Acked, t.entry.Positions, t.entry.Span = model.Checkpoint{}, nil, nil
	s.markDirty(t)
}

// trackJournal makes the producer detect the loss of records that earlier sessions sent.
func (s *Session) trackJournal() error {
	if !s.cfg.Watching {
		return nil
	}
	return s.cfg.Journal.InKafka(s.ctx, s.producer.Topic.ID, func(e model.Entry) { s.producer.Track(e.Positions) })
}

// rewind marks the generations that lost records as unfinished, so that they are sent again from the start.
func (s *Session) rewind(ctx context.Context, truncated *producer.TruncatedError) error {
	var paths []string
	err := s.cfg.Journal.InKafka(ctx, s.producer.Topic.ID, func(e model.Entry) {
		if truncated.Affects(e.Positions) {
			paths = append(paths, e.Path)
		}
	})
	if err != nil || len(paths) == 0 {
		return err
	}
	known, err := s.cfg.Journal.Sites(ctx)
	if err != nil {
		return err
	}
	s.cfg.Producer.Log.Warn("sending files again whose records Kafka has lost", "files", len(paths), "first", paths[0])
	return s.cfg.Journal.Update(ctx, paths, func(_ int, e model.Entry) model.Entry {
		switch {
		case !e.InKafka(): // its receipts have come meanwhile
		case e.State == model.Sent && e.SettledSomewhere() && len(known.Roster) > 0:
			e.Truncated, e.Positions = true, nil
		default:
			e.State, e.Acked, e.Positions, e.Span, e.Updated = model.Sending, model.Checkpoint{}, nil, nil, time.Now().UTC()
		}
		return e
	})
}
