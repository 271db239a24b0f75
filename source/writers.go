package source

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"chunkline/source/internal/transfer"
	"chunkline/source/internal/tree"
)

const (
	// writerGrace is how long Send waits for a file to be closed, unless MaxWait is set. It covers a program that
	// is just finishing, and keeps a run from cron from hanging on a log that is never closed.
	writerGrace       = 10 * time.Second
	checkWritersEvery = 100 * time.Millisecond
)

var errStillOpen = errors.New("is still open for writing; --max-wait sends such a file as it is")

// openFile is a file that Send has set aside because it is open for writing.
type openFile struct {
	tree.File
	deadline time.Time
}

// setAsideOpen returns the files of a batch that can go now, and keeps those that are open for writing.
func (u *followUps) setAsideOpen(batch tree.Batch) (closed tree.Batch) {
	limit := cmp.Or(u.cfg.MaxWait, writerGrace)
	for _, f := range batch.Files {
		if f.Unsettled || !f.HasWriter() {
			closed.Add(f)
			continue
		}
		u.cfg.Log.Warn("the file is open for writing, and waits until it is closed", "file", f.Local(), "at_most", limit)
		u.expect(f)
		u.writing = append(u.writing, openFile{f, time.Now().Add(limit)})
	}
	return closed
}

// releaseClosed sends the files that were set aside and have been closed. One that is open at its deadline goes as
// it is under MaxWait, and otherwise fails.
func (u *followUps) releaseClosed(ctx context.Context) (err error) {
	waiting := u.writing
	u.writing = nil
	for _, f := range waiting {
		switch open := f.HasWriter(); {
		case open && time.Now().Before(f.deadline):
			u.writing = append(u.writing, f)
		case open && u.cfg.MaxWait == 0:
			u.advance(f.Version.Size)
			u.report(transfer.Outcome{File: f.File, Err: errStillOpen})
		default:
			latest := f.Latest()
			latest.Unsettled = open
			err = cmp.Or(err, u.offer(ctx, tree.Batch{Files: []tree.File{latest}}))
			// It has been skipped or expected anew, so its time aside ends.
			u.open--
			u.markers.end(latest, time.Time{}, nil)
		}
	}
	return err
}

// abandonOpen reports the files that were still set aside when Send ended for the given cause.
func (u *followUps) abandonOpen(cause error) {
	for _, f := range u.writing {
		u.tally.report(transfer.Outcome{File: f.File, Err: fmt.Errorf("was still open for writing when the run ended: %w", cause)})
	}
}
