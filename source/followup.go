package source

import (
	"context"

	"chunkline/source/internal/journal"
	"chunkline/source/internal/transfer"
	"chunkline/source/internal/tree"
)

// followUps sends what Send can send only after a receipt, which is the whole of a file whose delta has failed.
// It is for Send's goroutine.
type followUps struct {
	cfg     *Config
	journal *journal.Journal
	waiter  *waiter
	tally   *results
	// submit hands files to the session, and report tells of one that gets no further.
	submit func(tree.Batch) error
	report func(transfer.Outcome)

	open    int      // files whose ending has not been taken
	resends []ending // taken, and not yet sent
}

// expect notes a file that will have an ending.
func (u *followUps) expect(tree.File) { u.open++ }

// refuse reports a file that is not handed to the session.
func (u *followUps) refuse(o transfer.Outcome) {
	u.expect(o.File)
	u.report(o)
}

// send hands files to the session.
func (u *followUps) send(batch tree.Batch) error {
	if len(batch.Files) == 0 {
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
		}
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
		}
		u.resends = u.resends[len(paths):]
		if err := u.send(batch); err != nil {
			return err
		}
	}
	return nil
}

// run returns once every file has ended and nothing more follows from that. live returns a context that ends when
// no more can be sent.
func (u *followUps) run(live func() context.Context) error {
	for u.waiter.followed && live().Err() == nil {
		if err := u.resend(live()); err != nil {
			return err
		}
		if u.open == 0 {
			return nil
		}
		if err := u.waiter.pause(live()); err != nil {
			return err
		}
	}
	return context.Cause(live())
}

// abandon reports what was still to be sent when Send ended.
func (u *followUps) abandon() {
	u.takeEndings()
	for _, e := range u.resends {
		u.tally.reportReceipt(e.File, e.Generation, e.Err)
	}
}
