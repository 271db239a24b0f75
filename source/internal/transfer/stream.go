package transfer

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"time"

	"chunkline/source/chunk"
	"chunkline/source/internal/journal"
	"chunkline/source/internal/match"
	"chunkline/source/internal/model"
	"chunkline/source/internal/producer"
	"chunkline/source/roster"
)

const stoppedEarly = "the sender was stopped before the stream's end"

const (
	defaultStreamSize = 500 << 30
	// streamHead is how much of a stream is read before its base is chosen.
	streamHead = 192 << 10
	// cancelTimeout is how long a sender that was told to stop tries to say so.
	cancelTimeout = 3 * time.Second
)

// streamStripe returns a stripe length with room for 500 GiB, or for twice the
// hint, and for the empty chunk that may end a stream.
func streamStripe(chunkSize, hint int64) int64 {
	return chunk.StripeLength(chunkSize, min(max(defaultStreamSize, 2*hint), chunk.MaxFileSize)+chunkSize, 0)
}

// Stream sends what body yields as a generation of f.Path, and waits for Kafka.
// The session must outlive ctx, so that it can cancel the generation when that
// ends. A Read that is then under way is left to finish by itself.
//
// The journal only keeps the path's generations in order and their signatures, since a stream cannot be resumed, and
// the session may be without one. A stream is a delta only if all the given sites have its base.
func (s *Session) Stream(ctx context.Context, f model.File, body io.Reader, sizeHint int64, sites []roster.Entry) model.Outcome {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	defer context.AfterFunc(s.ctx, func() { stop(context.Cause(s.ctx)) })()

	f.Version = model.Version{Size: chunk.UnknownSize}
	t := &transfer{file: f, sample: sample{file: f}, sites: sites}
	if s.cfg.Delta && !f.Piped {
		var err error
		if t.sample.Likeness, body, err = peek(ctx, f.Path, body); err != nil {
			return model.Outcome{File: f, Err: err}
		}
	}
	var previous model.Entry
	err := s.updateEntry(ctx, f.Path, func(old model.Entry, bases *journal.Bases) model.Entry {
		previous = old
		if s.newGeneration(t, old, stoppedEarly, bases); t.err == nil {
			t.entry.Stripe = streamStripe(t.entry.ChunkSize, sizeHint)
		}
		return t.entry
	})
	if err = errors.Join(err, t.err); err != nil {
		return model.Outcome{File: f, Err: err}
	}
	e := t.entry
	out := s.newEncoder(ctx, t, &e)
	f.Version.Size, err = s.produceStream(out, body)
	if err == nil {
		s.producer.Flush(ctx)
		if err = context.Cause(s.ctx); err == nil {
			err = context.Cause(ctx)
		}
	}
	e.State = model.Sent
	if err != nil {
		e.NewSignature = nil
		// A generation without a chunk is not cancelled. No pipeline has heard of it.
		if e.State = model.Cancelled; f.Version.Size > 0 && !s.cancelStream(ctx, &e, err) {
			e.State = model.Sending // for the next run to cancel
		}
	}
	last := ctx
	if ctx.Err() != nil {
		var cancel func()
		last, cancel = context.WithTimeout(context.WithoutCancel(ctx), lastWriteTimeout)
		defer cancel()
	}
	if failure := s.updateEntry(last, f.Path, func(old model.Entry, _ *journal.Bases) model.Entry {
		switch {
		case old.ID != e.ID:
			return old
		case err != nil && f.Version.Size == 0 && t.replaced != nil:
			return previous // which is still to be cancelled, unless it is running
		}
		return e
	}); failure != nil {
		s.cfg.Producer.Log.Warn("the stream's end is not in the journal", "path", f.Path, "reason", failure)
	}
	e.NewSignature = nil
	return model.Outcome{File: f, Entry: e, Err: err, Omitted: out.omitted}
}

// peek returns the likeness of a stream's start, and a reader of the whole stream.
func peek(ctx context.Context, path string, body io.Reader) (model.Likeness, io.Reader, error) {
	head := make([]byte, streamHead)
	n, err := fill(ctx, body, head)
	if err = cmp.Or(context.Cause(ctx), err); err != nil {
		return model.Likeness{}, nil, err
	}
	var sketcher match.Sketcher
	sketcher.Add(0, head[:n])
	if n < len(head) {
		return likeness(path, &sketcher), bytes.NewReader(head[:n]), nil
	}
	return likeness(path, &sketcher), io.MultiReader(bytes.NewReader(head), body), nil
}

func (s *Session) updateEntry(ctx context.Context, path string, change func(model.Entry, *journal.Bases) model.Entry) error {
	if s.cfg.Journal == nil {
		change(model.Entry{}, nil)
		return nil
	}
	return s.cfg.Journal.Begin(ctx, []string{path}, func(_ int, old model.Entry, bases journal.Bases) model.Entry { return change(old, &bases) })
}

// produceStream returns how many bytes it handed to the encoder. It announces the generation only once it has a chunk,
// so that a stream which fails at once does not cancel an earlier run's generation.
func (s *Session) produceStream(out *encoder, body io.Reader) (int64, error) {
	ctx, e := out.ctx, out.entry
	sums, file := &sums{sha: sha256.New()}, headers(e)
	var sketcher match.Sketcher
	for index := int64(0); ; index++ {
		buf, err := s.producer.Buffer(ctx, producer.Bulk, e.ChunkSize)
		if err != nil {
			return sums.crc.Size, err
		}
		n, err := fill(ctx, body, buf.Bytes)
		switch {
		case ctx.Err() != nil: // also at the end, which the same signal may have caused
			return sums.crc.Size, context.Cause(ctx) // buf may still be written to, and is not reused
		case err != nil:
		case index >= e.Stripe*chunk.MaxStripes:
			err = fmt.Errorf("it is longer than %d bytes; give a larger size hint", sums.crc.Size)
		case sums.crc.Size+int64(n) > chunk.MaxFileSize:
			err = errors.New("it is longer than the limit of 5 TiB")
		}
		if err != nil {
			buf.Release()
			return sums.crc.Size, err
		}
		if index == 0 {
			s.announce(out.transfer, e)
		}
		r := chunk.Record{File: file, Index: index, Value: buf.Bytes[:n], Last: n < len(buf.Bytes)}
		if e.Hashed {
			sketcher.Add(sums.crc.Size, r.Value)
		}
		if sums.add(&r); r.Last {
			r.Size, out.transfer.sample.Sketch = sums.crc.Size, sketcher.Sketch()
			e.Streamed = &model.Content{Size: r.Size, SHA256: r.SHA256}
		}
		f := &pendingChunk{size: int64(n), last: r.Last}
		if err := out.add(&r, buf, f); err != nil || f.last {
			e.NewSignature = f.signature
			return sums.crc.Size, err
		}
	}
}

// fill reads until buf is full, and returns less without an error only at the stream's end. io.ReadFull would not
// do: a body that fails with io.ErrUnexpectedEOF would look like one that has ended.
func fill(ctx context.Context, body io.Reader, buf []byte) (int, error) {
	var n int
	done := make(chan error, 1)
	go func() {
		var err error
		for n < len(buf) && err == nil && ctx.Err() == nil {
			var more int
			more, err = body.Read(buf[n:])
			n += more
		}
		if err == io.EOF { // a wrapped EOF is a failure, by io.Reader's contract
			err = nil
		}
		done <- err
	}()
	select {
	case err := <-done:
		return n, err
	case <-ctx.Done():
		return 0, context.Cause(ctx)
	}
}

// cancelStream cancels a stream's generation, and reports whether Kafka acknowledged that. Once ctx has ended, it
// waits for at most cancelTimeout.
func (s *Session) cancelStream(ctx context.Context, e *model.Entry, cause error) bool {
	reason := "the stream failed: " + cause.Error()
	switch {
	case errors.Is(cause, context.Canceled):
		reason = stoppedEarly
	case s.cfg.Producer.Envelope.Encrypter != nil:
		reason = "the stream failed" // a cancellation is not encrypted, and the body's error may quote its content
	}
	limit, cancel := context.WithCancel(s.ctx)
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(cancelTimeout, cancel) })()
	acked := make(chan struct{})
	s.cancel(limit, cancellation(e, reason), e.Lane, func() { close(acked) })
	select {
	case <-acked:
		return true
	case <-limit.Done():
		return false
	}
}
