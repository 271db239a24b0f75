package watcher

import (
	"context"
	"errors"
	"time"

	"chunkline/source/internal/journal"
	"chunkline/source/internal/tree"
)

// Files are verified beside Run's goroutine, in one queue for those up to
// largeFile and one for the rest, so that a long read holds up little else.
const (
	verifyQueues = 2
	largeFile    = 16 << 20
)

// verification compares a file's content with what was sent. It is needed when the metadata cannot tell, and
// before the file is moved or deleted.
type verification struct {
	file tree.File     // afterwards has the version for which the result holds
	take tree.Disposal // nil leaves the file

	// Only this much of the journal's entry is kept, since every file may be queued at once.
	id        string
	sha256    []byte
	hadWriter bool

	// Neither is set if the file could not be read.
	same, differs bool

	writer bool // it is open for writing
	taken  bool
	err    error // why it could not be read or taken
}

// verifyQueue has at most one batch running. The links to one file share a queue,
// so taking one away never moves the change time under the reading of another.
type verifyQueue struct {
	waiting []*verification
	running bool
}

// verified is a batch that has run.
type verified struct {
	queue *verifyQueue
	batch []*verification
}

// verify queues a file, which is busy until the findings are in. take may be nil.
func (w *Watcher) verify(t *tracked, f tree.File, e journal.Entry, take tree.Disposal) {
	v := &verification{file: f, take: take, id: e.ID, sha256: e.SHA256, hadWriter: e.Writer}
	queue := &w.toVerify[0]
	if f.Version.Size > largeFile {
		queue = &w.toVerify[1]
	}
	t.busy, queue.waiting = true, append(queue.waiting, v)
}

// startVerifying gives each idle queue its next batch.
func (w *Watcher) startVerifying(ctx context.Context) {
	for i := range w.toVerify {
		queue := &w.toVerify[i]
		if queue.running || len(queue.waiting) == 0 {
			continue
		}
		var files tree.Batch
		for len(files.Files) < len(queue.waiting) && !files.Full() {
			files.Add(queue.waiting[len(files.Files)].file)
		}
		batch := queue.waiting[:len(files.Files)]
		if queue.running, queue.waiting = true, queue.waiting[len(batch):]; len(queue.waiting) == 0 {
			queue.waiting = nil
		}
		w.verifiers.Go(func() {
			for _, v := range batch {
				v.run(ctx)
			}
			w.verified <- verified{queue, batch}
		})
	}
}

func (v *verification) run(ctx context.Context) {
	if v.err = ctx.Err(); v.err != nil {
		return
	}
	v.err = v.compare(ctx)
	v.same, v.differs = v.err == nil, errors.Is(v.err, tree.ErrChanged)
	if v.err != nil || v.writer || v.take == nil {
		return
	}
	v.file.Version, v.err = v.file.Dispose(v.id, v.take)
	if v.taken = v.err == nil; errors.Is(v.err, tree.ErrWriter) {
		v.writer, v.err = true, nil
	}
}

// compare stats the file and checks for writers before it reads, so that any later change shows in one of the two.
func (v *verification) compare(ctx context.Context) error {
	if v.sha256 == nil { // an earlier release sent it without a hash, so only the version can be compared
		if v.writer = v.file.HasWriter(); v.hadWriter {
			return tree.ErrChanged
		}
		return nil
	}
	if latest := v.file.Latest(); latest.Version.EqualExceptCtime(v.file.Version) {
		v.file = latest
	}
	reader, err := v.file.Open()
	if err != nil {
		return err
	}
	defer reader.Close()
	v.writer, _ = reader.HasWriter() // any error was logged when the file was sent
	return reader.Verify(ctx, v.sha256)
}

// handleVerified journals a batch's findings in one write, and then acts on them.
func (w *Watcher) handleVerified(ctx context.Context, done verified) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	done.queue.running = false
	var noted []*verification
	var paths []string
	for _, v := range done.batch {
		if v.differs || v.same {
			noted, paths = append(noted, v), append(paths, v.file.Path)
		}
	}
	var err error
	if len(noted) > 0 {
		err = w.cfg.Journal.Update(ctx, paths, func(i int, e journal.Entry) journal.Entry {
			switch v := noted[i]; {
			case v.differs:
				e.State = journal.Cancelled
			case v.taken: // a file that is put back into the directory is meant to be sent again
				e.FileVersion, e.Date = tree.Version{}, tree.Date{}
			default:
				e.FileVersion, e.Writer = v.file.Version, v.writer
			}
			return e
		})
	}
	for i := 0; err == nil && i < len(done.batch); i++ {
		err = w.afterVerification(ctx, done.batch[i])
	}
	w.startVerifying(ctx)
	return err
}

// afterVerification makes a verified file idle again, and checks whatever its name holds now against the journal.
func (w *Watcher) afterVerification(ctx context.Context, v *verification) error {
	t := w.files[v.file.Name]
	w.release(t)
	t.version = tree.Version{}
	if v.taken {
		delete(w.dates, t.name)
	}
	switch {
	case v.differs:
		w.cfg.Log.Info("the file's content is no longer what was sent", "path", v.file.Path)
	case v.err == nil, errors.Is(v.err, tree.ErrChanged):
	case !v.same && tree.IsNotExist(v.err): // after the comparison, such an error is about where the file should go
	default:
		message := "the file could not be compared with what was sent"
		if v.take != nil {
			message = "the file is published but could not be taken away"
		}
		w.cfg.Log.Error(message, "file", v.file.Local(), "retry_in", retryAfter, "reason", v.err)
		t.version, t.recheckAt = v.file.Version, time.Now().Add(retryAfter)
	}
	return w.statPath(ctx, t.name)
}
