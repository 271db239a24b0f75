// Package storagetest is the contract that every back end of storage must meet, and
// the helpers that their own tests share.
package storagetest

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"chunkline/source/chunk"
	"chunkline/storage"
)

// Site is an empty store for one case. It has been set up and tried.
type Site struct {
	Store      storage.Store
	SoleWriter bool
	// DiscardsParts is set for a store that frees unused parts by itself, and so need not list uploads.
	DiscardsParts bool
	// Remove makes the store itself go away.
	Remove func() error
	// Write puts a file at a path as another program would.
	Write func(path string, data []byte) error
	// Backdate calls begin as if it were earlier by age. It may be nil if no draft expires.
	Backdate func(age time.Duration, begin func())
}

// targetCases is the contract. A case may ask a Target what it can do, but not which kind it is.
var targetCases = map[string]func(*targetFixture){
	"NothingIsAtANewPath":          targetNothingIsAtANewPath,
	"DraftIsInvisibleUntilPublish": targetDraftIsInvisibleUntilPublish,
	"ReadRange":                    targetReadRange,
	"OccupiedPathIsChanged":        targetOccupiedPathIsChanged,
	"Replace":                      targetReplace,
	"BadContentPublishesNothing":   targetBadContentPublishesNothing,
	"StaleDraftCannotBePublished":  targetStaleDraftCannotBePublished,
	"RevokeOfAGoneDraft":           targetRevokeOfAGoneDraft,
	"EmptyFile":                    targetEmptyFile,
	"OddNames":                     targetOddNames,
	"Uploads":                      targetUploads,
	"LineageIsStored":              targetLineageIsStored,
	"Keep":                         targetKeep,
	"LateKeepIsChanged":            targetLateKeepIsChanged,
	"KeepOverwritesNothing":        targetKeepOverwritesNothing,
	"KeepWhatOthersWrote":          targetKeepWhatOthersWrote,
	"KeepOddNames":                 targetKeepOddNames,
	"WriteAtAKeptName":             targetWriteAtAKeptName,
	"VersionsAreNoPaths":           targetVersionsAreNoPaths,
	"Prune":                        targetPrune,
	"Walk":                         targetWalk,
	"Manifest":                     targetManifest,
	"Removal":                      targetRemoval,
	"StaleRemoval":                 targetStaleRemoval,
	"Probe":                        targetProbe,
}

// RunTarget holds a store to the contracts of Target and Published.
func RunTarget(t *testing.T, newSite func(*testing.T) Site) {
	for name, run := range targetCases {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			site := newSite(t)
			run(&targetFixture{T: t, target: site.Store.Target(site.SoleWriter), site: site, lease: storage.Lease{Epoch: "epoch"}})
		})
	}
}

func targetNothingIsAtANewPath(f *targetFixture) {
	f.publish(NewVersion("folder/file", 1, 10))
	for _, path := range []string{"new", "new/below", "folder", "folder/fil"} {
		f.wantNothing(path)
	}
}

func targetDraftIsInvisibleUntilPublish(f *targetFixture) {
	file := NewVersion("a/b", 1, 100_000)
	draft := f.fill(file.Write(nil), file.Data)
	f.wantNothing(file.Path)
	f.check(draft.Publish(f.Context()))
	f.wantFile(file)
	draft.Close()
	f.wantFile(file)
	WantPublished(f.T, f.site.Store, file)
}

func targetReadRange(f *targetFixture) {
	file := NewVersion("a", 1, 1000)
	f.publish(file)
	for _, r := range []struct{ offset, size int64 }{{0, 1}, {300, 400}, {999, 1}} {
		got, err := f.read("a", r.offset, r.size)
		if err != nil || !bytes.Equal(got, file.Data[r.offset:r.offset+r.size]) {
			f.Errorf("range %+v gave %d bytes and %v, want those of the file", r, len(got), err)
		}
	}
	for _, offset := range []int64{990, 1000, 5000} {
		got, err := f.read("a", offset, 100)
		if err != nil {
			f.wantKind(err, storage.Missing)
		} else if !bytes.Equal(got, file.Data[min(offset, 1000):]) {
			f.Errorf("a range from %d past the end gave %d bytes, want the rest of the file", offset, len(got))
		}
	}
}

func targetOccupiedPathIsChanged(f *targetFixture) {
	first, second := NewVersion("a", 1, 1000), NewVersion("a", 2, 1000)
	f.publish(first)
	f.wantKind(f.tryWrite(second.Write(nil), Content(second.Data)), storage.Changed)
	f.wantFile(first)
}

func targetReplace(f *targetFixture) {
	first, second := NewVersion("a", 1, 2000), NewVersion("a", 2, 1000)
	f.publish(first)
	draft := f.fill(second.Write(f.stat("a")), second.Data)
	f.wantFile(first)
	f.check(draft.Publish(f.Context()))
	f.wantFile(second)
}

func targetBadContentPublishesNothing(f *targetFixture) {
	old := NewVersion("occupied", 1, 1000)
	f.publish(old)
	for _, path := range []string{"new", "occupied"} {
		file, other := NewVersion(path, 2, 1000), NewVersion(path, 3, 1000)
		announced := func(r io.Reader) storage.Content {
			return storage.Content{Reader: r, Size: 1000, CRC: chunk.Checksum(file.Data)}
		}
		for name, content := range map[string]storage.Content{
			"other bytes than were announced": announced(bytes.NewReader(other.Data)),
			"another file, with its own CRC":  Content(other.Data),
			"a reader that ends early":        announced(bytes.NewReader(file.Data[:999])),
			"a reader that fails":             announced(io.MultiReader(bytes.NewReader(file.Data[:999]), iotest.ErrReader(errors.New("unreadable")))),
		} {
			if f.tryWrite(file.Write(f.stat(path)), content) == nil {
				f.Fatalf("%s: the write to %q succeeded", name, path)
			}
			f.wantNothing("new")
			f.wantFile(old)
		}
	}
}

// This is what fences a frozen worker: each draft can either be revoked, or expires.
func targetStaleDraftCannotBePublished(f *targetFixture) {
	stale, bystander := NewVersion("a", 1, 1000), NewVersion("b", 2, 1000)
	write := stale.Write(nil)
	write.Within = time.Minute
	var draft storage.Draft
	if begin := func() { draft = f.fill(write, stale.Data) }; f.site.Backdate != nil {
		f.site.Backdate(write.Within, begin)
	} else {
		begin()
	}
	lease := f.lease
	other := f.fill(bystander.Write(nil), bystander.Data)

	if names := f.drafts("a"); len(names) > 0 {
		if all := f.drafts(""); len(names) != 1 || names[0].Lease != lease || len(all) != 2 || !slices.Contains(all, names[0]) {
			f.Fatalf("the drafts are %v on the path and %v in all, want that of %v and one more", names, all, lease)
		}
		f.check(f.target.Revoke(f.Context(), names[0]))
		if left := f.drafts("a"); len(left) > 0 {
			f.Errorf("%v is still listed after Revoke", left)
		}
	}
	if draft.Publish(f.Context()) == nil {
		f.Error("the stale draft was published")
	}
	f.wantNothing("a")
	f.check(other.Publish(f.Context()))
	f.wantFile(bystander)
}

func targetRevokeOfAGoneDraft(f *targetFixture) {
	published, closed := NewVersion("a", 1, 10), NewVersion("b", 2, 10)
	first, second := f.fill(published.Write(nil), published.Data), f.fill(closed.Write(nil), closed.Data)
	names := append(f.drafts(""), storage.DraftName{Key: "unknown", Lease: f.lease})
	f.check(first.Publish(f.Context()))
	second.Close()
	if left := f.drafts(""); len(left) > 0 {
		f.Errorf("%v are still listed after Publish and Close", left)
	}
	for _, name := range names {
		f.check(f.target.Revoke(f.Context(), name))
	}
	f.wantFile(published)
	f.wantNothing("b")
}

func targetEmptyFile(f *targetFixture) {
	file := NewVersion("empty", 1, 0)
	f.publish(file)
	f.wantFile(file)
}

func targetOddNames(f *targetFixture) {
	var files []Version
	for i, path := range []string{
		"two words", "a+b", "a%20b", "a b", "100%", "what?x=1&y#z", "日本語/ü", `quo"te's`, "<a>", "-rf", ".hidden", "dots..", "a/b/c/d/e",
		strings.Repeat("n", 255),
	} {
		files = append(files, NewVersion(path, byte(i), 100))
		f.publish(files[i])
	}
	for _, file := range files { // only now, so that two names for one file would show
		f.wantFile(file)
	}
}

func targetUploads(f *targetFixture) {
	if f.target.TakesParts() {
		targetUploadIsInvisibleUntilComplete(f)
		targetNothingAfterAbort(f)
		return
	}
	file := NewVersion("a", 1, 10)
	_, err := f.target.CreateUpload(f.Context(), file.File)
	f.wantKind(err, storage.Refused)
	f.wantGone(storage.Upload{Path: "a", ID: "of an earlier destination"}, file, storage.Part{Number: 1, ETag: "etag"})
}

func targetUploadIsInvisibleUntilComplete(f *targetFixture) {
	const partSize = 5 << 20 // the least that S3 takes for any part but the last
	file := NewVersion("completed", 1, 2*partSize+100)
	upload := f.createUpload(file)
	data, parts := slices.Collect(slices.Chunk(file.Data, partSize)), make([]storage.Part, 3)
	for _, i := range []int32{2, 0, 1} {
		parts[i] = f.putPart(upload, i+1, data[i])
	}
	stored, err := f.target.Parts(f.Context(), upload)
	f.check(err)
	if !slices.EqualFunc(stored, parts, func(a, b storage.Part) bool { return a.Number == b.Number && a.ETag == b.ETag }) {
		f.Errorf("the upload holds %v, want %v", stored, parts)
	}
	if f.listsUploads(file.Path) {
		f.wantUploads(file.Path, upload)
	}
	f.wantUploads("complete") // a prefix of the path is another path
	f.wantNothing(file.Path)

	f.check(Complete(f.Context(), f.target, upload, parts, chunk.Checksum(file.Data)))
	f.wantFile(file)
	f.wantUploads(file.Path)
	f.check(f.target.Abort(f.Context(), upload))
	f.wantFile(file)
}

func targetNothingAfterAbort(f *targetFixture) {
	file := NewVersion("aborted", 1, 1000)
	upload := f.createUpload(file)
	part := f.putPart(upload, 1, file.Data)
	listed := f.listsUploads(file.Path)
	stale, err := f.target.PrepareCommit(f.Context(), upload, []storage.Part{part}, *part.CRC, nil, 5*time.Minute)
	f.check(err)
	f.check(f.target.Abort(f.Context(), upload))
	if listed {
		f.wantGone(upload, file, part)
	}
	newer := NewVersion(file.Path, 2, 1000)
	f.publish(newer)
	if certain, _ := stale(f.Context()); certain { // which error it gives is the store's choice
		f.Error("the commit of an aborted upload claims to have published it")
	}
	f.wantFile(newer)
}

// listsUploads reports whether the store lists the upload that a case has open on path. The site says whether it must.
func (f *targetFixture) listsUploads(path string) bool {
	return !f.site.DiscardsParts || len(Must(f.target.Uploads(f.Context(), path))(f.T)) > 0
}

func targetProbe(f *targetFixture) {
	f.check(f.target.Probe(f.Context(), time.Minute))
	f.check(f.site.Remove())
	if err := f.target.Probe(f.Context(), time.Minute); err == nil || errors.Is(err, storage.ErrHung) {
		f.Errorf("Probe of a destination that was removed gave %v", err)
	}
}
