package storage_test

import (
	"bytes"
	"errors"
	"io"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"chunkline/source/chunk"
	"chunkline/storage"
)

// targetKinds is every kind of destination. To hold a new one to the contract, add it here.
var targetKinds = []struct {
	name   string
	config func(*testing.T, targetSite) storage.StoresConfig
}{
	{"bucket", func(_ *testing.T, at targetSite) storage.StoresConfig {
		return storage.StoresConfig{S3: at.s3, Bucket: at.bucket.Folder("files")}
	}},
	{"directory", func(t *testing.T, at targetSite) storage.StoresConfig {
		return storage.StoresConfig{S3: at.s3, Directory: at.directory(t), Staging: at.bucket}
	}},
	{"directory of a sole writer", func(t *testing.T, at targetSite) storage.StoresConfig {
		return storage.StoresConfig{Directory: at.directory(t), SoleWriter: true}
	}},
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
	"Probe":                        targetProbe,
}

func TestTargetContract(t *testing.T) {
	for serverName, start := range targetServers(t) {
		t.Run(serverName, func(t *testing.T) {
			t.Parallel()
			server, err := start(t.Context(), t.TempDir())
			targetCheck(t, err)
			t.Cleanup(server.Stop)
			for _, kind := range targetKinds {
				for name, run := range targetCases {
					t.Run(kind.name+"/"+name, func(t *testing.T) {
						t.Parallel()
						site := targetNewSite(t, server)
						run(targetOpen(t, site, kind.config(t, site)))
					})
				}
			}
		})
	}
}

func targetNothingIsAtANewPath(f *targetFixture) {
	f.publish(targetNewFile("folder/file", 1, 10))
	for _, path := range []string{"new", "new/below", "folder", "folder/fil"} {
		f.wantNothing(path)
	}
}

func targetDraftIsInvisibleUntilPublish(f *targetFixture) {
	file := targetNewFile("a/b", 1, 100_000)
	draft := f.fill(file.write(nil), file.data)
	f.wantNothing(file.Path)
	f.check(draft.Publish(f.Context()))
	f.wantFile(file)
	draft.Close()
	f.wantFile(file)
}

func targetReadRange(f *targetFixture) {
	file := targetNewFile("a", 1, 1000)
	f.publish(file)
	for _, r := range []struct{ offset, size int64 }{{0, 1}, {300, 400}, {999, 1}} {
		got, err := f.read("a", r.offset, r.size)
		if err != nil || !bytes.Equal(got, file.data[r.offset:r.offset+r.size]) {
			f.Errorf("range %+v gave %d bytes and %v, want those of the file", r, len(got), err)
		}
	}
	for _, offset := range []int64{990, 1000, 5000} {
		got, err := f.read("a", offset, 100)
		if err != nil {
			f.wantKind(err, storage.Missing)
		} else if !bytes.Equal(got, file.data[min(offset, 1000):]) {
			f.Errorf("a range from %d past the end gave %d bytes, want the rest of the file", offset, len(got))
		}
	}
}

func targetOccupiedPathIsChanged(f *targetFixture) {
	first, second := targetNewFile("a", 1, 1000), targetNewFile("a", 2, 1000)
	f.publish(first)
	f.wantKind(f.tryWrite(second.write(nil), targetContent(second.data)), storage.Changed)
	f.wantFile(first)
}

func targetReplace(f *targetFixture) {
	first, second := targetNewFile("a", 1, 2000), targetNewFile("a", 2, 1000)
	f.publish(first)
	draft := f.fill(second.write(f.stat("a")), second.data)
	f.wantFile(first)
	f.check(draft.Publish(f.Context()))
	f.wantFile(second)
}

func targetBadContentPublishesNothing(f *targetFixture) {
	old := targetNewFile("occupied", 1, 1000)
	f.publish(old)
	for _, path := range []string{"new", "occupied"} {
		file, other := targetNewFile(path, 2, 1000), targetNewFile(path, 3, 1000)
		announced := func(r io.Reader) storage.Content {
			return storage.Content{Reader: r, Size: 1000, CRC: chunk.Checksum(file.data)}
		}
		for name, content := range map[string]storage.Content{
			"other bytes than were announced": announced(bytes.NewReader(other.data)),
			"another file, with its own CRC":  targetContent(other.data),
			"a reader that ends early":        announced(bytes.NewReader(file.data[:999])),
			"a reader that fails":             announced(io.MultiReader(bytes.NewReader(file.data[:999]), iotest.ErrReader(errors.New("unreadable")))),
		} {
			if f.tryWrite(file.write(f.stat(path)), content) == nil {
				f.Fatalf("%s: the write to %q succeeded", name, path)
			}
			f.wantNothing("new")
			f.wantFile(old)
		}
	}
}

// This is what fences a frozen worker: each draft can either be revoked, or expires.
func targetStaleDraftCannotBePublished(f *targetFixture) {
	stale, bystander := targetNewFile("a", 1, 1000), targetNewFile("b", 2, 1000)
	write := stale.write(nil)
	write.Within = 2 * time.Second // S3 counts in whole seconds
	draft, lease := f.fill(write, stale.data), f.lease
	expiry := time.After(write.Within)
	other := f.fill(bystander.write(nil), bystander.data)

	if names := f.drafts("a"); len(names) == 0 {
		<-expiry // the passing of this time is what is tested
	} else {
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
	published, closed := targetNewFile("a", 1, 10), targetNewFile("b", 2, 10)
	first, second := f.fill(published.write(nil), published.data), f.fill(closed.write(nil), closed.data)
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
	file := targetNewFile("empty", 1, 0)
	f.publish(file)
	f.wantFile(file)
}

func targetOddNames(f *targetFixture) {
	var files []targetFile
	for i, path := range []string{
		"two words", "a+b", "a%20b", "a b", "100%", "what?x=1&y#z", "日本語/ü", `quo"te's`, "<a>", "-rf", ".hidden", "dots..", "a/b/c/d/e",
		strings.Repeat("n", 255),
	} {
		files = append(files, targetNewFile(path, byte(i), 100))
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
	file := targetNewFile("a", 1, 10)
	_, err := f.target.CreateUpload(f.Context(), file.File)
	f.wantKind(err, storage.Refused)
	f.wantGone(storage.Upload{Path: "a", ID: "of an earlier destination"}, file, storage.Part{Number: 1, ETag: "etag"})
}

func targetUploadIsInvisibleUntilComplete(f *targetFixture) {
	const partSize = 5 << 20 // the least that S3 takes for any part but the last
	file := targetNewFile("completed", 1, 2*partSize+100)
	upload := f.createUpload(file)
	data, parts := slices.Collect(slices.Chunk(file.data, partSize)), make([]storage.Part, 3)
	for _, i := range []int32{2, 0, 1} {
		parts[i] = f.putPart(upload, i+1, data[i])
	}
	stored, err := f.target.Parts(f.Context(), upload)
	f.check(err)
	if !slices.EqualFunc(stored, parts, func(a, b storage.Part) bool { return a.Number == b.Number && a.ETag == b.ETag }) {
		f.Errorf("the upload holds %v, want %v", stored, parts)
	}
	f.wantUploads(file.Path, upload)
	f.wantUploads("complete") // a prefix of the path is another path
	f.wantNothing(file.Path)

	f.check(f.target.Complete(f.Context(), upload, parts, chunk.Checksum(file.data)))
	f.wantFile(file)
	f.wantUploads(file.Path)
	f.check(f.target.Abort(f.Context(), upload))
	f.wantFile(file)
}

func targetNothingAfterAbort(f *targetFixture) {
	file := targetNewFile("aborted", 1, 1000)
	upload := f.createUpload(file)
	part := f.putPart(upload, 1, file.data)
	f.check(f.target.Abort(f.Context(), upload))
	f.wantGone(upload, file, part)
}

func targetProbe(f *targetFixture) {
	f.check(f.target.Probe(f.Context(), time.Minute))
	f.check(os.RemoveAll(f.site.dir))
	f.check(f.site.client.RemoveBucket(f.Context(), f.site.bucket.Bucket))
	if err := f.target.Probe(f.Context(), time.Minute); err == nil || errors.Is(err, storage.ErrHung) {
		f.Errorf("Probe of a destination that was removed gave %v", err)
	}
}
