package source

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"chunkline/source/internal/journal"
	"chunkline/source/internal/transfer"
	"chunkline/source/internal/tree"
)

// followUps sends what Send cannot send at once: a marker, the whole of a file whose delta has failed, and a file
// that is open for writing. All files pass through it, so that it knows which have yet to end. It is for Send's
// goroutine.
type followUps struct {
	cfg     *Config
	journal *journal.Journal
	waiter  *waiter
	tally   *results
	markers *markers
	advance func(bytes int64)
	// submit hands files to the session, and report tells of one that gets no further.
	submit func(tree.Batch) error
	report func(transfer.Outcome)

	open    int        // files whose ending has not been taken
	resends []ending   // taken, and not yet sent
	writing []openFile // counted in open
}

// expect notes a file that will have an ending.
func (u *followUps) expect(f tree.File) {
	u.open++
	u.markers.begin(f)
}

// refuse reports a file that is not handed to the session.
func (u *followUps) refuse(o transfer.Outcome) {
	u.expect(o.File)
	u.report(o)
}

// offer sends a batch's files, except those that Changed skips. If the journal fails, it sends them all.
func (u *followUps) offer(ctx context.Context, batch tree.Batch) (err error) {
	if u.cfg.Changed && len(batch.Files) > 0 && ctx.Err() == nil {
		batch, err = u.cfg.dropUnchanged(ctx, u.journal, batch, func(f tree.File, e *journal.Entry) {
			u.tally.unchanged++
			u.advance(f.Version.Size)
			u.markers.begin(f)
			u.markers.end(f, e.Created, nil)
		})
	}
	return errors.Join(err, u.send(batch))
}

// send hands files to the session, or sets them aside until they are closed.
func (u *followUps) send(batch tree.Batch) error {
	if batch = u.setAsideOpen(batch); len(batch.Files) == 0 {
		return nil
	}
	for _, f := range batch.Files {
		u.expect(f)
	}
	return u.submit(batch)
}

func (u *followUps) takeEndings() {
	for _, e := range u.waiter.takeEndings() {
		if u.open--; e.resend {
			u.resends = append(u.resends, e)
			continue
		}
		if e.leftOut { // every group has answered, and none wants the file
			e.Err = nil
		}
		u.markers.end(e.File, e.Generation.Created, e.Err)
	}
}

// resend sends the files in full whose deltas have failed so far.
func (u *followUps) resend(ctx context.Context) error {
	for u.takeEndings(); len(u.resends) > 0; {
		var batch tree.Batch
		var paths []string
		for i := 0; i < len(u.resends) && !batch.Full(); i++ {
			batch.Add(u.resends[i].File.Latest())
			paths = append(paths, u.resends[i].File.Path)
		}
		err := u.journal.Update(ctx, paths, func(i int, e journal.Entry) journal.Entry {
			if e.ID == u.resends[i].Generation.ID { // unless another run has replaced it
				e.FailDelta()
			}
			return e
		})
		if err != nil {
			return err
		}
		for _, e := range u.resends[:len(paths)] {
			u.cfg.Log.Warn("the delta has failed; sending the file in full", "path", e.File.Path, "reason", e.Err)
			u.tally.retract()
			u.markers.end(e.File, time.Time{}, nil) // its next generation begins before any marker is released
		}
		u.resends = u.resends[len(paths):]
		if err := u.send(batch); err != nil {
			return err
		}
	}
	return nil
}

// releaseMarkers sends or refuses the markers whose directories have ended, and first any files that have changed
// there. It reports whether there were such markers.
func (u *followUps) releaseMarkers(ctx context.Context) (found bool, err error) {
	var files, free []tree.File
	for r, ok := u.markers.next(); ok; r, ok = u.markers.next() {
		found = true
		for _, f := range r.markers {
			if r.refusal != nil {
				u.refuse(transfer.Outcome{File: f, Err: fmt.Errorf("the marker is held back, because %w", r.refusal)})
			} else {
				files = append(files, f)
			}
		}
		free = append(free, r.markers...)
		if len(r.late) > 0 {
			files = append(files, u.markers.holdBack(tree.Batch{Files: r.late}).Files...)
			// A changed file's delta needs its last receipt in the journal, and the directory must count it as open
			// before it is looked at again.
			err = u.waiter.record.write(ctx)
			break
		}
	}
	for batch := range slices.Chunk(files, tree.MaxBatchFiles) {
		err = cmp.Or(err, u.offer(ctx, tree.Batch{Files: batch}))
	}
	for _, f := range free {
		u.markers.end(f, time.Time{}, nil) // it is no longer held, and has been skipped or counted as open
	}
	return found, err
}

// run returns once every file has ended and nothing more follows from that. live returns a context that ends when
// no more can be sent.
func (u *followUps) run(live func() context.Context) error {
	for (u.waiter.followed || len(u.writing) > 0) && live().Err() == nil {
		if err := u.releaseClosed(live()); err != nil {
			return err
		}
		if err := u.resend(live()); err != nil {
			return err
		}
		switch found, err := u.releaseMarkers(live()); {
		case err != nil:
			return err
		case found:
			continue
		case u.open == 0, !u.waiter.followed && len(u.writing) == 0:
			return nil
		}
		var poll <-chan time.Time
		if len(u.writing) > 0 {
			poll = time.After(checkWritersEvery)
		}
		if err := u.waiter.pause(live(), poll); err != nil {
			return err
		}
	}
	return context.Cause(live())
}

// abandon reports what was still to be sent when Send ended for the given cause.
func (u *followUps) abandon(cause error) {
	u.takeEndings()
	for _, e := range u.resends {
		u.tally.reportReceipt(e.File, e.Generation, e.Err)
	}
	u.abandonOpen(cause)
	for f, failure := range u.markers.held() {
		if failure == nil {
			failure = fmt.Errorf("the run ended before its turn: %w", cause)
		}
		u.tally.report(transfer.Outcome{File: f, Err: fmt.Errorf("the marker is held back, because %w", failure)})
	}
}
