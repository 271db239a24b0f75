package transfer

import (
	"maps"
	"path/filepath"
	"sync"
	"time"

	"chunkline/source/chunk"
	"chunkline/source/internal/journal"
	"chunkline/source/internal/model"
	"chunkline/source/internal/scan"
	"chunkline/source/roster"
)

// resumeWithin is well inside the week after which, by default, Kafka drops the
// first chunks and the ledger gives up on the generation.
const resumeWithin = 3 * 24 * time.Hour

// transfer is one file on its way.
type transfer struct {
	file            model.File
	resumed         bool
	requestsReceipt bool // only the last chunk goes again, and the journal's entry stays Sent

	// stored is the journal's entry, if the file goes to some sites only, and resend the number of that.
	stored *model.Entry
	resend int64

	// topicEnd lists a marker's offsets, once for all the markers of a batch.
	topicEnd func() (*chunk.Position, error)

	// batch is what it shares with the files that were queued with it. It is nil for a stream.
	batch *batch

	// These are for choosing a base.
	sample sample
	heirs  []sample       // files that may have the path's old content
	sites  []roster.Entry // which must all have the base of a stream
	twins  []string       // paths that may have had the very content, whose SHA-256 is sum
	sum    []byte
	// vacated means that the path's last file has moved to another name in its mirror.
	vacated bool

	// replaced is the path's unfinished generation, which is to be cancelled.
	replaced *chunk.Record

	entry    model.Entry     // only State, Acked, Positions, Span, SHA256, Writer and NewSignature change
	inFlight []*pendingChunk // in the file's order, from the first chunk not acknowledged
	err      error           // why the file was given up
	omitted  int64           // bytes that are copied from the base, once it is sent
	dirty    bool
}

// track registers the files as open, so that Close reports any that do not finish.
func (s *Session) track(files []model.File) []*transfer {
	transfers := make([]*transfer, len(files))
	topicEnd := sync.OnceValues(func() (*chunk.Position, error) { return s.producer.End(s.ctx) })
	shared := newBatch(len(files))
	s.mu.Lock()
	defer s.mu.Unlock()
	for i, f := range files {
		transfers[i] = &transfer{file: f, topicEnd: topicEnd, batch: shared}
		s.open[transfers[i]] = struct{}{}
	}
	return transfers
}

// begin journals a generation for each file, or finds the one to resume.
func (s *Session) begin(files []model.File) []*transfer {
	transfers, paths := s.track(files), pathsOf(files)
	s.sampleAll(transfers, paths)
	err := s.cfg.Journal.Begin(s.ctx, paths, func(i int, old model.Entry, bases journal.Bases) model.Entry {
		s.chooseGeneration(transfers[i], old, &bases)
		transfers[i].entry.Folder = files[i].Folder
		if transfers[i].requestsReceipt {
			return old
		}
		return transfers[i].entry
	})
	if err != nil {
		s.fail(err)
	}
	return transfers
}

// chooseGeneration decides from the path's entry whether t requests a receipt, resumes, or starts a new generation.
func (s *Session) chooseGeneration(t *transfer, old model.Entry, bases *journal.Bases) {
	if s.cfg.Watching && old.State == model.Sent && s.whyNotResumable(old, t.file) == "" {
		t.entry, t.requestsReceipt = old, true
		t.entry.State = model.Sending
		return
	}
	var reason string
	if old.State == model.Sending {
		if reason = s.whyNotResumable(old, t.file); reason == "" {
			t.entry, t.resumed = old, true
			return
		}
	}
	s.newGeneration(t, old, reason, bases)
}

// newGeneration gives t a new generation. If the old one is unfinished, it is to be
// cancelled for the given reason. bases is nil without a journal.
func (s *Session) newGeneration(t *transfer, old model.Entry, reason string, bases *journal.Bases) {
	if t.entry, t.err = s.newEntry(t, &old, bases); t.err != nil {
		return
	}
	if old.FileVersion == t.file.Version {
		t.entry.Resends = old.Resends
	}
	t.entry.Lane = s.nextLane(t)

	log, now := s.cfg.Producer.Log, t.entry.Updated
	if old.Misdated(now) {
		log.Warn("the path's last generation was dated by a clock that was far ahead; sending it afresh", "path", old.Path, "created", old.Created)
		return
	}
	if t.entry.Created.Sub(now) > time.Hour {
		log.Warn("the clock is behind the path's last generation; the coordinator refuses the next unless it is this clock that is wrong", "path", old.Path, "created", old.Created)
	}
	// A generation that was begun for a topic which had already been deleted never reached a worker. Cancelling it
	// would report a failure of something that the pipeline has not seen.
	if old.State == model.Sending && (old.TopicID == t.entry.TopicID || old.Acked.Chunks > 0) {
		t.replaced = cancellation(&old, reason)
	}
}

// whyNotResumable says why the old generation cannot be continued with f, or returns "" if it can.
func (s *Session) whyNotResumable(old model.Entry, f model.File) string {
	switch {
	case old.FileVersion != f.Version:
		return "the file " + model.ErrChanged.Error()
	case f.Marker && !old.Marks(f):
		return "the marker must follow files that were sent after it"
	case s.cfg.Mirror != "" && (old.Lineage != s.cfg.Mirror || !old.Created.After(f.Follows)), s.cfg.Mirror == "" && old.Mirrored():
		return "it must follow its mirror's last manifest, or has joined or left a mirror"
	case !isValid(&old):
		return "its entry in the sender's journal is damaged"
	case old.State == model.Sending && old.Writer:
		// Chunks that were in flight might come again with other bytes.
		return "the file was open for writing when the sender stopped"
	case old.Misdated(time.Now()):
		return "the sender's clock was far ahead"
	case old.State == model.Sending && !maps.Equal(old.Meta, s.cfg.Meta):
		return "the sender now has other metadata"
	case old.State == model.Sending && s.cfg.Producer.ChunkSize > 0 && old.ChunkSize > s.cfg.Producer.ChunkSize:
		return "the sender now has a smaller chunk size"
	case old.State == model.Sending && old.Base != nil && !s.cfg.Delta:
		return "the sender no longer sends deltas"
	case old.Base != nil && f.Via != "":
		return "the log was rotated, and goes in full"
	case old.KeysID != s.cfg.KeysID:
		// A pipeline may have refused the earlier records, or be unable to read them.
		return "the sender now signs or encrypts with other keys"
	case old.Elsewhere || old.TopicID != s.origin.Topic:
		return "the topic was deleted while the file was being sent, or the sender now uses another Kafka cluster"
	case s.cfg.ReplyTo != "" && old.ReplyTo != s.cfg.ReplyTo:
		return "the sender now takes its receipts from another topic"
	case old.State == model.Sending && time.Since(old.Updated) > resumeWithin:
		return "the sender was stopped for too long to resume"
	case !s.producer.Fits(headers(&old)):
		return "its chunks no longer fit the topic's limit or the sender's memory"
	}
	return ""
}

// newEntry makes a generation of t's file that follows previous.
func (s *Session) newEntry(t *transfer, previous *model.Entry, bases *journal.Bases) (model.Entry, error) {
	f, now := t.file, time.Now().UTC()
	secret, sealed := chunk.NewSecret(), s.cfg.Producer.Envelope.Encrypter != nil
	e := model.Entry{
		Path: f.Path, ID: secret.ID(sealed), State: model.Sending, Updated: now,
		FileVersion: f.Version, DirModes: t.batch.dirModes(f), Date: f.Date, Piped: f.Piped, Unsettled: f.Unsettled, Closed: f.Closed, Marker: f.Marker,
		ClusterID: s.origin.Cluster, TopicID: s.origin.Topic, BrokersID: s.origin.Brokers,
		Source: s.cfg.Source, ReplyTo: s.cfg.ReplyTo, Meta: s.cfg.Meta, KeysID: s.cfg.KeysID,
	}
	if !s.cfg.Watching && s.cfg.Mirror == "" && f.Version.Size != chunk.UnknownSize {
		e.Local, _ = filepath.Abs(f.Local()) // without a working directory, the file could not have been found
	}
	e.DateAfter(previous, now)
	if e.Descend(previous, f, s.cfg.Lineages); s.cfg.Mirror != "" || e.Mirrored() {
		e.Lineage = s.cfg.Mirror
	}
	if !e.Created.After(f.Follows) { // the clock has stepped back
		e.Created, e.FollowsPublished = f.Follows.Add(time.Nanosecond).UTC(), f.Marker
	}
	chunkSize := s.producer.ChunkSize
	if f.Marker {
		chunkSize = s.producer.MarkerChunkSize
	}
	if s.cfg.Delta && bases != nil {
		s.chooseBase(t, &e, previous, *bases)
	}
	var err error
	if e.ChunkSize, err = chunkSize(headers(&e)); err != nil {
		return model.Entry{}, err
	}
	if sealed || e.Hashed || e.Mirrored() {
		e.Secret = secret
	}
	e.Stripe = chunk.StripeLength(e.ChunkSize, f.Version.Size, 0)
	return e, nil
}

func headers(e *model.Entry) chunk.File {
	f := chunk.File{
		Generation: e.Generation(), ChunkSize: e.ChunkSize, Size: e.FileVersion.Size, Stripe: e.Stripe,
		Source: e.Source, ReplyTo: e.ReplyTo, Meta: e.Meta, Secret: e.Secret, Lineage: e.Lineage, Piped: e.Piped, Spares: e.Spared != nil,
	}
	if f.Size != chunk.UnknownSize { // a stream has no time or mode
		f.ModTime = e.FileVersion.ModTime()
		if scan.HasModes {
			f.Mode, f.DirModes = &e.FileVersion.PermBits, e.DirModes
		}
	}
	return f
}

func cancellation(e *model.Entry, reason string) *chunk.Record {
	return &chunk.Record{File: chunk.File{Generation: e.Generation()}, Cancel: reason}
}

// isValid reports whether an entry's numbers describe a transfer that can go on.
func isValid(e *model.Entry) bool {
	return e.ChunkSize > 0 && e.Stripe > 0 && e.Lane >= 0 && e.Lane < lanes && e.Acked.Chunks >= 0 && e.Acked.Chunks < chunkCount(e)
}

// chunkCount returns the number of chunks. An empty file has one.
func chunkCount(e *model.Entry) int64 {
	return max(1, (e.FileVersion.Size+e.ChunkSize-1)/e.ChunkSize)
}
