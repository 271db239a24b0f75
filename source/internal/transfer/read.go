package transfer

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding"
	"errors"
	"fmt"
	"hash"

	"chunkline/source/chunk"
	"chunkline/source/internal/model"
	"chunkline/source/internal/producer"
	"chunkline/source/internal/scan"
)

// send hands t's chunks to the producer, or gives the generation up.
func (s *Session) send(t *transfer) {
	if t.resumed {
		s.checkResumed(t)
	}
	e := t.entry // a copy, since acknowledgements change the original
	if t.err != nil {
		s.giveUp(t, t.err)
		return
	}
	s.announce(t, &e)
	if t.resumed && e.Acked.Chunks > 0 && !t.file.Excluded {
		s.cfg.Producer.Log.Info("resuming", "path", e.Path, "offset", e.Acked.Chunks*e.ChunkSize)
		s.cfg.Advance(e.Acked.Chunks * e.ChunkSize)
	}

	out := s.newEncoder(s.ctx, t, &e)
	err := s.read(t, &e, out)
	switch {
	case err == nil || s.ctx.Err() != nil:
	case !out.produced && !t.resumed, t.file.Asks: // nothing to cancel; a request for a receipt must not cancel the sent generation
		s.giveUp(t, err)
	default:
		reason := "the file cannot be read: " + err.Error()
		if errors.Is(err, model.ErrChanged) {
			reason = "the file " + err.Error()
		} else if t.file.Excluded {
			reason = err.Error()
		}
		r := cancellation(&e, reason)
		r.To, r.Resend = t.file.To, t.resend
		s.cancel(s.ctx, r, e.Lane, func() { s.giveUp(t, err) })
	}
}

// announce reports a generation as begun and cancels the one that it replaces. It precedes the first chunk.
func (s *Session) announce(t *transfer, e *model.Entry) {
	if s.cfg.Begun != nil && t.stored == nil {
		s.cfg.Begun(t.file, e.Generation())
	}
	if t.replaced != nil {
		s.cancel(s.ctx, t.replaced, e.Lane, func() {})
	}
}

// read is the pass over the file that sends it.
func (s *Session) read(t *transfer, e *model.Entry, out *encoder) error {
	if t.file.Excluded {
		return model.ErrExcluded
	}
	sums, err := restoreSums(e)
	if err != nil {
		return err
	}
	var after *chunk.Position
	if e.Marker {
		if after, err = t.topicEnd(); err != nil {
			return err
		}
		s.mu.Lock()
		t.entry.Folder = e.Folder.Until(after)
		s.mu.Unlock()
	}
	reader, err := scan.Open(t.file)
	if err != nil {
		return err
	}
	defer reader.Close()
	writer := s.checkWriter(t, reader)
	if err := out.resign(reader); err != nil {
		return err
	}

	// An earlier run may have sent chunks of which no checksum is left. Only an unchanged file version, change
	// time included, shows that they would be the same now.
	unverifiable := t.resumed || (t.requestsReceipt || t.stored != nil) && e.SHA256 == nil
	file, total := t.headers(e), chunkCount(e)
	for index := e.Acked.Chunks; index < total; index++ {
		r := chunk.Record{File: file, Index: index, Last: index == total-1}
		if r.Last {
			r.After = after
		}
		if r.After != nil && e.Folder != nil {
			r.Folder = e.Folder.Header()
		}
		if !t.file.First {
			s.cfg.Precedence.await(s.ctx)
		}
		buf, err := s.load(reader, &r)
		if err != nil {
			return err
		}
		if sums.contradicts(&r, e.Earlier) {
			buf.Release()
			return model.ErrChanged
		}
		checkpoint := sums.add(&r)
		f := &pendingChunk{checkpoint: checkpoint, sha256: r.SHA256, crc: r.FileCRC, size: int64(len(r.Value)), last: r.Last}
		if unverifiable && index == e.Acked.Chunks && reader.CtimeChanged() || r.Last && e.SHA256 != nil && !bytes.Equal(r.SHA256, e.SHA256) {
			buf.Release()
			return model.ErrChanged
		}
		if r.Last && (t.file.Unsettled || writer || e.Writer || s.checkWriter(t, reader) || reader.CtimeChanged()) {
			buf.Release() // other files need the room during a long read
			if buf, err = s.verify(reader, &r); err != nil {
				return err
			}
		}
		if t.file.Asks && !r.Last { // the chunk size has changed, so the checksums had to be worked out again
			buf.Release()
			continue
		}
		s.producer.FitFolder(&r)
		if err := out.add(&r, buf, f); err != nil { // which produces it
			return err
		}
	}
	return nil
}

// load reads r's value into a buffer, which is the caller's unless that fails.
func (s *Session) load(reader *scan.Reader, r *chunk.Record) (producer.Buffer, error) {
	offset := r.Index * r.ChunkSize
	buf, err := s.producer.Buffer(s.ctx, classOf(r.Size), min(r.ChunkSize, r.Size-offset))
	if err != nil {
		return buf, err
	}
	r.Value = buf.Bytes
	if err = reader.Fill(r.Value, offset); err != nil {
		buf.Release()
	}
	return buf, err
}

// verify reads the whole file a second time before its last chunk is sent, and then reloads that chunk. If both
// passes agree, the file held exactly these bytes at the moment between them.
func (s *Session) verify(reader *scan.Reader, last *chunk.Record) (producer.Buffer, error) {
	if err := reader.Verify(s.ctx, last.SHA256); err != nil {
		return producer.Buffer{}, err
	}
	buf, err := s.load(reader, last)
	if err == nil && chunk.Checksum(last.Value) != last.CRC {
		buf.Release()
		err = model.ErrChanged
	}
	return buf, err
}

// checkWriter reports whether the file is open for writing, and has that journaled.
func (s *Session) checkWriter(t *transfer, reader *scan.Reader) bool {
	log := s.cfg.Producer.Log
	found, err := reader.HasWriter()
	if err != nil && !t.file.Closed {
		s.warnNoWriterCheck.Do(func() {
			log.Info("cannot tell whether files like this one are open for writing, so one whose writer has paused may be sent unfinished", "file", t.file.Local(), "reason", err)
		})
	}
	if found {
		log.Info("the file is open for writing, so it is read twice, and may not be finished", "file", t.file.Local())
		s.mu.Lock()
		defer s.mu.Unlock()
		t.entry.Writer = true
		s.markDirty(t)
	}
	return found
}

func (s *Session) cancel(ctx context.Context, r *chunk.Record, lane int32, acked func()) {
	if buf, err := s.producer.Buffer(ctx, producer.Small, 0); err == nil {
		s.producer.Produce(r, nil, buf, lane, func(model.Position) { acked() })
	}
}

// sums is the checksums of a file so far.
type sums struct {
	crc        chunk.Sum
	sha        hash.Hash
	checkpoint model.Checkpoint
}

func restoreSums(e *model.Entry) (*sums, error) {
	sha := sha256.New()
	if e.Acked.Chunks > 0 {
		if err := sha.(encoding.BinaryUnmarshaler).UnmarshalBinary(e.Acked.SHA256); err != nil {
			return nil, fmt.Errorf("resume from the journal: %w", err)
		}
	}
	return &sums{crc: chunk.Sum{CRC: e.Acked.CRC, Size: e.Acked.Chunks * e.ChunkSize}, sha: sha, checkpoint: e.Acked}, nil
}

// add fills in r's checksums and returns the checkpoint that follows r, or for the last chunk the one before it.
func (s *sums) add(r *chunk.Record) model.Checkpoint {
	r.CRC = chunk.Checksum(r.Value)
	s.crc.Add(r.CRC, int64(len(r.Value)))
	s.sha.Write(r.Value)
	if r.Last {
		r.FileCRC, r.SHA256 = s.crc.CRC, s.sha.Sum(nil)
		return s.checkpoint
	}
	state, _ := s.sha.(encoding.BinaryMarshaler).MarshalBinary() // crypto/sha256 documents this method, which never fails
	s.checkpoint = model.Checkpoint{Chunks: r.Index + 1, CRC: s.crc.CRC, SHA256: state}
	return s.checkpoint
}
