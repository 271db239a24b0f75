package s3_test

import (
	"errors"
	"time"

	"chunkline/deploy/testing/faults"
	"chunkline/source/chunk"
	"chunkline/storage"
	"chunkline/storage/storagetest"
)

func (f *fixture) target() storage.Target { return f.dest.Target(false) }

// writeSmall writes a small file as a merge does: by a draft or, if the store needs
// that, by an upload, which it tells to record first.
func (f *fixture) writeSmall(v version, record func(storage.Upload)) error {
	ctx, target := f.Context(), f.target()
	old, err := target.Stat(ctx, v.Path)
	if err != nil {
		return err
	}
	draft, err := target.Begin(ctx, storage.Lease{}, v.Write(old))
	if err == nil {
		err = errors.Join(draft.Append(ctx, content(v.Data)), draft.Publish(ctx))
	}
	if !errors.Is(err, storage.ErrNeedsUpload) {
		return err
	}
	upload, part := storage.Upload{Path: v.Path}, storage.Part{Number: 1, CRC: new(chunk.Checksum(v.Data))}
	if upload.ID, err = target.CreateUpload(ctx, v.File); err != nil {
		return err
	}
	record(upload)
	if part.ETag, err = target.PutPart(ctx, upload, 1, content(v.Data)); err != nil {
		return errors.Join(err, target.Abort(ctx, upload))
	}
	return storagetest.Complete(ctx, target, upload, []storage.Part{part}, *part.CRC)
}

func unrecorded(storage.Upload) {}

func smallFilesArrive(f *fixture) {
	for n, size := range []int{1000, 0, 1} {
		v := newVersion("a", byte(n), size)
		err := f.writeSmall(v, unrecorded)
		if size == 0 && storage.KindOf(err) == storage.Unavailable { // without a trial, only this shows that a part cannot be empty
			f.Logf("choice: %v", err)
			err = f.writeSmall(v, unrecorded)
		}
		check(f.T, err)
		f.wantObject(v)
	}
}

// The write stalls after every check that its worker could make, and its signature is still valid.
func stalledWriterIsFenced(f *fixture) {
	older, newer := newVersion("a", 1, 1000), newVersion("a", 2, 1000)
	gate, held := faults.NewGate(), false
	f.proxy.SetRule(func(r faults.Request) faults.Action {
		if (r.Op == faults.OpPut || r.Op == faults.OpComplete) && !held {
			held = true
			return faults.Hold(gate)
		}
		return faults.Pass()
	})
	recorded, done := make(chan storage.Upload, 1), make(chan error, 1)
	go func() { done <- f.writeSmall(older, func(u storage.Upload) { recorded <- u }) }()
	select {
	case <-gate.Arrived():
	case err := <-done:
		f.Fatalf("the write ended before it could stall: %v", err)
	}
	if len(recorded) > 0 {
		check(f.T, f.dest.Abort(f.Context(), <-recorded))
	}
	check(f.T, f.writeSmall(newer, unrecorded))
	gate.Release()
	f.Logf("choice: the stalled write gives %v", <-done)
	f.wantObject(newer)
}

// Nobody aborts the upload, as after the loss of the ledger.
func completeExpires(f *fixture) {
	u := f.upload(newVersion("a b+%", 1, 1000))
	var late storage.Commit
	f.dest.Backdate(f.T, time.Minute, func() {
		late = must(f.dest.PrepareCommit(f.Context(), u.Upload, u.parts, chunk.Checksum(u.Data), nil, time.Minute))(f.T)
	})
	if _, err := late(f.Context()); !errors.Is(err, storage.ErrExpired) {
		f.Fatalf("a late Complete gives %v", err)
	}
	f.wantNothing(u.version.Path)

	f.proxy.ResetLog()
	check(f.T, storagetest.Complete(f.Context(), f.target(), u.Upload, u.parts, chunk.Checksum(u.Data)))
	f.wantObject(u.version)
	if n := f.proxy.Count(faults.OpComplete); n != 1 {
		f.Errorf("a timely Complete took %d requests", n)
	}
}

func uploadInUse(f *fixture) {
	empty, filled := f.create(newVersion("a", 1, 0)), f.upload(newVersion("a", 2, 1000)).Upload
	inUse := func(u storage.Upload, within time.Duration) bool {
		return must(f.target().InUse(f.Context(), u, within))(f.T)
	}
	if inUse(empty, time.Hour) || inUse(filled, 0) || !inUse(filled, time.Hour) {
		f.Errorf("in use: an empty upload %t, an old one %t, a recent one with a part %t", inUse(empty, time.Hour), inUse(filled, 0), inUse(filled, time.Hour))
	}
}
