package azure_test

import (
	"errors"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"chunkline/deploy/testing/faults"
	"chunkline/source/chunk"
	"chunkline/storage"
	"chunkline/storage/storagetest"
)

// The path is as empty as the frozen worker saw it, so its condition holds, and its commit has not expired.
func TestFrozenCommitAfterANewerFileWasPublishedAndTaken(t *testing.T) {
	forBoth(t, func(f *fixture) {
		older, newer := storagetest.NewVersion("a", 1, 1000), storagetest.NewVersion("a", 2, 1000)
		upload, stale := f.prepare(older, time.Hour)
		f.publish(newer)
		f.take("a")
		// Another frozen worker writes the same part again. No ledger has aborted the upload.
		must(f.target.PutPart(f.Context(), upload, 1, storagetest.Content(older.Data)))(f.T)
		_, err := stale(f.Context())
		if wantKind(f.T, err, storage.BadPart); f.stat("a") != nil {
			f.Error("the older file has come back")
		}
	})
}

func TestFrozenCommitOfAnEmptyFileThatCannotExpire(t *testing.T) {
	t.Parallel()
	f := newFixture(t, withSAS)
	empty := storagetest.NewVersion("a", 1, 0)
	upload, stale := f.prepare(empty, time.Minute)
	check(t, f.target.Abort(t.Context(), upload))
	_, err := stale(t.Context())
	if wantKind(t, err, storage.NoUpload); f.stat("a") != nil {
		t.Error("the aborted upload was published")
	}
	// Until its header is gone, another worker's commit of the same upload could still land.
	upload, commit := f.prepare(empty, time.Minute)
	f.disturb(faults.OpAbort, faults.Cut())
	if certain, err := commit(t.Context()); certain || storage.KindOf(err) != storage.Unknown || err == nil {
		t.Errorf("a commit that leaves its header gives %v", err)
	}
	f.proxy.SetRule(nil)
	check(t, f.target.Abort(t.Context(), upload))
	storagetest.WantPublished(t, f.Store, empty)
	if names := f.names(); !slices.Equal(names, []string{"a"}) {
		t.Errorf("the container holds %q", names)
	}
}

func TestCommitExpiresByTheStoresClock(t *testing.T) {
	t.Parallel()
	f := newFixture(t, withKey)
	for _, size := range []int{0, 1000} {
		var stale storage.Commit
		f.at(-time.Minute, func() { _, stale = f.prepare(storagetest.NewVersion("a", 1, size), 50*time.Second) })
		if _, err := stale(t.Context()); !errors.Is(err, storage.ErrExpired) || f.stat("a") != nil {
			t.Errorf("a late commit of %d bytes gave %v", size, err)
		}
	}
}

func TestCommitReplacesOnlyWhatWasFound(t *testing.T) {
	forBoth(t, func(f *fixture) {
		file := storagetest.NewVersion("a", 1, 1000)
		check(f.T, f.put("a", []byte("mine"), nil))
		found := f.stat("a")
		check(f.T, f.put("a", []byte("mine"), nil))
		upload, parts := f.stage(file)
		for _, replace := range []*storage.Object{nil, found} {
			_, err := must(f.target.PrepareCommit(f.Context(), upload, parts, chunk.Checksum(file.Data), replace, time.Minute))(f.T)(f.Context())
			wantKind(f.T, err, storage.Changed)
		}
		if got := f.read("a"); string(got) != "mine" {
			f.Errorf("the blob holds %d bytes", len(got))
		}
	})
}

func TestUploadsOnOneNameDoNotMix(t *testing.T) {
	forBoth(t, func(f *fixture) {
		older, newer := storagetest.NewVersion("a", 1, 1000), storagetest.NewVersion("a", 2, 1000)
		first, firstParts := f.stage(older)
		second, secondParts := f.stage(newer)
		wantKind(f.T, storagetest.Complete(f.Context(), f.target, first, secondParts, chunk.Checksum(newer.Data)), storage.BadPart)
		wantKind(f.T, storagetest.Complete(f.Context(), f.target, first, firstParts, chunk.Checksum(newer.Data)), storage.BadPart)
		check(f.T, storagetest.Complete(f.Context(), f.target, first, firstParts, chunk.Checksum(older.Data)))
		storagetest.WantPublished(f.T, f.Store, older)

		// The other upload has lost its part, and says so.
		wantKind(f.T, storagetest.Complete(f.Context(), f.target, second, secondParts, chunk.Checksum(newer.Data)), storage.BadPart)
		if parts := must(f.target.Parts(f.Context(), second))(f.T); len(parts) > 0 {
			f.Errorf("it still lists %v", parts)
		}
	})
}

func TestDamagedBlockListLosesNoPart(t *testing.T) {
	t.Parallel()
	f := newFixture(t, withKey)
	file := storagetest.NewVersion("a", 1, 1000)
	_, commit := f.prepare(file, time.Minute)
	f.disturb(faults.OpComplete, faults.Refuse(http.StatusBadRequest, "InvalidBlockList"))
	_, err := commit(t.Context())
	wantKind(t, err, storage.Unavailable)
}

func (f *fixture) disturb(op faults.Op, action faults.Action) {
	f.proxy.SetRule(func(r faults.Request) faults.Action {
		if r.Op == op {
			return action
		}
		return faults.Pass()
	})
}

func TestDraftsThatNeedAnUpload(t *testing.T) {
	t.Parallel()
	file := storagetest.NewVersion("a", 1, 1000)
	write := func(f *fixture, v storagetest.Version) error {
		draft, err := f.target.Begin(t.Context(), storage.Lease{}, v.Write(nil))
		if err != nil {
			return err
		}
		check(t, draft.Append(t.Context(), storagetest.Content(v.Data)))
		return draft.Publish(t.Context())
	}
	want := func(what string, err error) {
		if !errors.Is(err, storage.ErrNeedsUpload) {
			t.Errorf("%s gave %v", what, err)
		}
	}
	want("a SAS token", write(newFixture(t, withSAS), file))
	f := newFixture(t, withKey)
	want("a large file", write(f, storagetest.NewVersion("a", 1, 5<<20)))
	f.at(-time.Hour, func() {
		draft := must(f.target.Begin(t.Context(), storage.Lease{}, file.Write(nil)))(t)
		check(t, draft.Append(t.Context(), storagetest.Content(file.Data)))
		f.shift.Store(0)
		want("a slow link", draft.Publish(t.Context()))
	})

	// An account's policy may deny what a SAS asks, and allow the rest.
	f.proxy.SetRule(func(r faults.Request) faults.Action {
		if r.Presigned {
			return faults.Refuse(http.StatusForbidden, "AuthorizationFailure")
		}
		return faults.Pass()
	})
	want("a refused SAS", write(f, file))
	f.publish(file)
	storagetest.WantPublished(t, f.Store, file)
}

func TestKindsOfFailure(t *testing.T) {
	t.Parallel()
	f := newFixture(t, withSAS)
	for i, c := range []struct {
		action faults.Action
		kind   storage.Kind
	}{
		{faults.Refuse(http.StatusServiceUnavailable, "ServerBusy"), storage.Unavailable},
		{faults.Refuse(http.StatusForbidden, "AuthenticationFailed"), storage.Unavailable},
		{faults.Refuse(http.StatusNotFound, "ContainerNotFound"), storage.Unavailable},
		{faults.Refuse(http.StatusNotFound, ""), storage.Unavailable},
		{faults.Refuse(http.StatusForbidden, "AuthorizationPermissionMismatch"), storage.Refused},
		{faults.Refuse(http.StatusPreconditionFailed, "LeaseIdMissing"), storage.Refused},
		{faults.Refuse(http.StatusConflict, "BlobImmutableDueToPolicy"), storage.Refused},
		{faults.Refuse(http.StatusInternalServerError, "OperationTimedOut"), storage.Unknown},
		{faults.ErrorIn200("InternalError"), storage.Unknown},
		{faults.DropReply(), storage.Unknown},
	} {
		_, commit := f.prepare(storagetest.NewVersion("a", byte(i), 10), time.Minute)
		f.proxy.ResetLog()
		f.disturb(faults.OpComplete, c.action)
		certain, err := commit(t.Context())
		if wantKind(t, err, c.kind); certain || f.proxy.Count(faults.OpComplete) != 1 || strings.Contains(err.Error(), "sig=") {
			t.Errorf("%v came after %d requests, and is certain: %t", err, f.proxy.Count(faults.OpComplete), certain)
		}
	}
}

func TestRemovalThatCannotExpireRemovesOnlyWhatWasFound(t *testing.T) {
	t.Parallel()
	f := newFixture(t, withSAS)
	file := storagetest.NewVersion("a", 1, 10)
	prepare := func() storage.Removal {
		return must(f.target.PrepareRemoval(t.Context(), storage.Lease{}, "a", f.stat("a"), time.Minute))(t)
	}
	f.publish(file)
	stale := prepare()
	check(t, prepare().Commit(t.Context()))
	if check(t, stale.Commit(t.Context())); f.stat("a") != nil {
		t.Fatal("the file is still there")
	}
	f.publish(file)
	wantKind(t, stale.Commit(t.Context()), storage.Changed)
	storagetest.WantPublished(t, f.Store, file)
}
