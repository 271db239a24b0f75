package transfer

import (
	"context"
	"time"

	"chunkline/source/internal/model"
)

// saveEvery bounds how much is sent twice after a crash. The journal is synced sooner only for a whole batch of
// files, since those take up memory until they are reported.
const saveEvery = 100 * time.Millisecond

// pendingChunk is a chunk or a recipe that has been produced, but is not yet part of the acknowledged prefix of its file.
type pendingChunk struct {
	checkpoint model.Checkpoint // holds once this and all earlier chunks are acknowledged
	signature  *model.Signature // of the whole file, on its last chunk, if it is journaled
	omitted    int64            // bytes of the file up to its end that are copied from the base
	sha256     []byte           // of the whole file, on its last chunk
	crc        uint64           // likewise
	size       int64
	last       bool
	acked      bool
}

func (s *Session) onSend(t *transfer, f *pendingChunk) {
	s.mu.Lock()
	defer s.mu.Unlock()
	t.inFlight = append(t.inFlight, f)
}

// onAck advances the file's acknowledged prefix. Acknowledgements from different partitions come in any order.
func (s *Session) onAck(t *transfer, f *pendingChunk, at model.Position) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f.acked = true
	t.entry.Positions = t.entry.Positions.With(at)
	t.entry.Span = t.entry.Span.With(model.Extent{Partition: at.Partition, First: at.Offset, Last: at.Offset})
	for len(t.inFlight) > 0 && t.inFlight[0].acked {
		first := t.inFlight[0]
		t.inFlight = t.inFlight[1:]
		if t.entry.Acked = first.checkpoint; first.last {
			t.entry.State, t.entry.SHA256, t.entry.NewSignature, t.omitted = model.Sent, first.sha256, first.signature, first.omitted
			if t.entry.InMirror() { // a site says so if Kafka has lost it
				t.entry.CRC, t.entry.Positions = first.crc, nil
			}
		}
		s.cfg.Advance(first.size)
		s.markDirty(t)
	}
}

func (s *Session) giveUp(t *transfer, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.cfg.Advance(t.file.Version.Size - t.entry.Acked.Chunks*t.entry.ChunkSize)
	t.err, t.inFlight = err, nil
	t.entry.State, t.entry.Acked = model.Cancelled, model.Checkpoint{}
	s.markDirty(t)
}

// markDirty queues t for the next write to the journal. The caller holds s.mu.
func (s *Session) markDirty(t *transfer) {
	if !t.dirty {
		t.dirty = true
		s.dirty = append(s.dirty, t)
	}
	if len(s.dirty) >= model.MaxBatchFiles {
		select {
		case s.saveNow <- struct{}{}:
		default:
		}
	}
}

func (s *Session) saveLoop() {
	ticker := time.NewTicker(saveEvery)
	defer ticker.Stop()
	for {
		select {
		case <-s.ctx.Done():
			return
		case <-ticker.C:
		case <-s.saveNow:
		}
		if err := s.saveProgress(s.ctx); err != nil {
			s.fail(err)
		}
	}
}

// saveProgress journals all progress since its last call, and then reports the files
// that have ended. What it fails to journal is left for the next call.
func (s *Session) saveProgress(ctx context.Context) error {
	s.saveMu.Lock()
	defer s.saveMu.Unlock()
	s.mu.Lock()
	transfers := s.dirty
	s.dirty = nil
	entries, paths := make([]model.Entry, len(transfers)), make([]string, len(transfers))
	for i, t := range transfers {
		t.dirty = false
		entries[i], paths[i] = t.entry, t.file.Path
		entries[i].Updated, entries[i].Missing = time.Now().UTC(), time.Time{}
	}
	s.mu.Unlock()
	if len(transfers) == 0 {
		return nil
	}

	err := s.cfg.Journal.Update(ctx, paths, func(i int, old model.Entry) model.Entry {
		if transfers[i].stored != nil {
			return s.withProgress(transfers[i], &entries[i], old)
		}
		// Another process may have replaced or finished the generation.
		if old.ID != entries[i].ID || old.State != model.Sending {
			return old
		}
		return entries[i]
	})
	if err != nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		for _, t := range transfers {
			s.markDirty(t)
		}
		return err
	}
	for i, t := range transfers {
		if entries[i].State == model.Sending {
			continue
		}
		s.mu.Lock()
		delete(s.open, t)
		s.mu.Unlock()
		entries[i].NewSignature = nil
		s.cfg.OnOutcome(s.outcome(t, entries[i]))
		s.slots(&t.file).Release(1)
	}
	return nil
}
