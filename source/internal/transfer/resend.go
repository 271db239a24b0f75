package transfer

import (
	"cmp"
	"slices"
	"time"

	"chunkline/source/chunk"
	"chunkline/source/internal/model"
)

// A file with To is the journal's generation once more, for those sites alone. It goes in full, or with Asks as its
// last chunk, and that chunk goes only if the content has the SHA-256 that was sent. The entry stays as it is,
// but for the progress by which an interrupted resend is resumed.

// beginAgain finds the generation of each file.
func (s *Session) beginAgain(files []model.File) []*transfer {
	transfers, paths := s.track(files), pathsOf(files)
	entries, err := s.cfg.Journal.GetAll(s.ctx, paths)
	if err != nil {
		s.fail(err)
		return transfers
	}
	for i, t := range transfers {
		t.stored = &model.Entry{}
		if e := &entries[i]; e.State != model.Sent || !e.FileVersion.EqualExceptCtime(t.file.Version) { // another run has sent the path since
			t.err = model.ErrChanged
		} else {
			t.stored, t.err = e, s.address(t, *e)
		}
	}
	return transfers
}

// address prepares t to send a generation again.
func (s *Session) address(t *transfer, e model.Entry) (err error) {
	if chunk.Sealed(e.ID) && s.cfg.Producer.Envelope.Encrypter == nil {
		return model.ErrSealed
	}
	if t.requestsReceipt = t.file.Asks; !t.file.Asks {
		t.resend, e.Acked = e.NextResend(time.Now()), model.Checkpoint{}
	}
	e.State, e.Base, e.Hashed, e.Span, e.Positions = model.Sending, nil, false, nil, nil
	e.ReplyTo, e.Folder = cmp.Or(s.cfg.ReplyTo, e.ReplyTo), cmp.Or(t.file.Folder, e.Folder)
	if !isValid(&e) {
		return model.ErrChanged
	}
	size, err := s.producer.Refit(t.headers(&e), e.Marker)
	if err != nil {
		return err
	}
	if size != e.ChunkSize {
		e.ChunkSize, e.Stripe, e.Acked = size, chunk.StripeLength(size, e.FileVersion.Size, 0), model.Checkpoint{}
	}
	if r := e.Resending; r != nil && !t.file.Asks && slices.Equal(r.To, t.file.To) && r.TopicID == s.origin.Topic &&
		r.KeysID == s.cfg.KeysID && r.ChunkSize == e.ChunkSize && r.Acked.Chunks < chunkCount(&e) && time.Since(r.Updated) < resumeWithin {
		t.resumed, t.resend, e.Acked, e.Span = true, r.Number, r.Acked, r.Span
	}
	t.entry = e
	return nil
}

// withProgress returns what the journal is to hold once a resend has come as far as e, or the zero Entry for no change.
func (s *Session) withProgress(t *transfer, e *model.Entry, stored model.Entry) model.Entry {
	switch {
	case t.file.Asks, stored.ID != e.ID, stored.State != model.Sent, e.State != model.Sending && stored.Resending == nil:
		return model.Entry{}
	case e.State != model.Sending:
		stored.Resending = nil
	default:
		stored.Resending = &model.Resending{
			Resend: s.resendOf(t, e), To: t.file.To, KeysID: s.cfg.KeysID, ChunkSize: e.ChunkSize, Acked: e.Acked, Updated: e.Updated,
		}
	}
	return stored
}

func (s *Session) resendOf(t *transfer, e *model.Entry) model.Resend {
	return model.Resend{Number: t.resend, TopicID: s.origin.Topic, Span: e.Span}
}

// headers is the function of that name, with the sites that t is for.
func (t *transfer) headers(e *model.Entry) chunk.File {
	f := headers(e)
	f.To, f.Resend = t.file.To, t.resend
	return f
}

// outcome returns what became of a transfer that has ended with e.
func (s *Session) outcome(t *transfer, e model.Entry) model.Outcome {
	o := model.Outcome{File: t.file, Entry: e, Err: t.err, ReceiptRequested: t.requestsReceipt, Omitted: t.omitted}
	if t.stored != nil {
		o.Entry = *t.stored
	}
	if t.resend != 0 {
		o.Resent, o.Entry.Resending = new(s.resendOf(t, &e)), nil
	}
	return o
}

func pathsOf(files []model.File) []string {
	paths := make([]string, len(files))
	for i := range files {
		paths[i] = files[i].Path
	}
	return paths
}
