package storagetest

import (
	"bytes"
	"io"
	"path"
	"slices"
	"strings"
	"time"

	"chunkline/source/chunk"
	"chunkline/storage"
)

var places = []storage.Place{storage.Beside, storage.ForAWhile, storage.AsVersion}

// replace writes a file over whatever is at its name.
func (f *targetFixture) replace(file Version) {
	f.Helper()
	f.check(f.tryWrite(file.Write(f.stat(file.Name())), Content(file.Data)))
}

// upload writes a file as an upload of one part.
func (f *targetFixture) upload(file Version) {
	f.Helper()
	upload := f.createUpload(file)
	part := f.putPart(upload, 1, file.Data)
	if f.listsUploads(file.Name()) {
		f.wantUploads(file.Name(), upload)
	}
	f.check(Complete(f.Context(), f.target, upload, []storage.Part{part}, *part.CRC))
}

// writers returns each way in which the target writes a file.
func (f *targetFixture) writers() []func(Version) {
	if f.target.TakesParts() {
		return []func(Version){f.replace, f.upload}
	}
	return []func(Version){f.replace}
}

func (f *targetFixture) tryKeep(path string, found *storage.Object, place storage.Place) (string, error) {
	f.lease.Token++
	return f.target.Keep(f.Context(), f.lease, path, found, place)
}

func (f *targetFixture) keep(path string, place storage.Place) string {
	f.Helper()
	name, err := f.tryKeep(path, f.stat(path), place)
	f.check(err)
	return name
}

func (f *targetFixture) wantKept(name string, file Version) {
	f.Helper()
	file.Path = name
	f.wantFile(file)
	if o := f.stat(name); !o.Kept || o.Altered || !o.Edited.IsZero() || o.Lineage != file.Lineage {
		f.Fatalf("%q holds %+v, want a kept generation of the lineage %q", name, o, file.Lineage)
	}
}

// earlier returns the bytes of all that is kept of a path, by name.
func (f *targetFixture) earlier(path string) map[string][]byte {
	f.Helper()
	contents := map[string][]byte{}
	for _, v := range Must(f.site.Store.Earlier(f.Context(), path))(f.T) {
		_, body, err := f.site.Store.OpenVersion(f.Context(), v)
		f.check(err)
		contents[v.Name] = Must(io.ReadAll(body))(f.T)
		if f.check(body.Close()); int64(len(contents[v.Name])) != v.Size {
			f.Fatalf("%+v has %d bytes", v, len(contents[v.Name]))
		}
	}
	return contents
}

func targetLineageIsStored(f *targetFixture) {
	for i, write := range f.writers() {
		for n, lineage := range []string{"camera", ""} {
			file := NewVersion("a", byte(2*i+n), 100)
			file.Lineage, file.Meta = lineage, chunk.Metadata{"chunkline-lineage": "forged"}
			write(file)
			if o := f.stat("a"); o.Lineage != lineage || o.Kept || o.Altered || !o.Edited.IsZero() {
				f.Errorf("a file of the lineage %q is found as %+v", lineage, o)
			}
		}
	}
}

func targetKeep(f *targetFixture) {
	for i, place := range places {
		old, next := NewVersion("db/dump.tar.gz", byte(2*i), 1000*i), NewVersion("db/dump.tar.gz", byte(2*i+1), 10)
		old.Lineage = "first"
		f.replace(old)
		name := f.keep(old.Path, place)
		if want := storage.KeptName(old.Path, &storage.Object{Generation: &old.Generation}, place); name != want {
			f.Errorf("it is kept as %q, want %q", name, want)
		}
		if again := f.keep(old.Path, place); again != name {
			f.Errorf("a second Keep gives %q, and the first %q", again, name)
		}
		f.wantFile(old)
		f.replace(next)
		f.wantFile(next)
		f.wantKept(name, old)
		if kept := f.earlier(old.Path); len(kept) != i+1 || !bytes.Equal(kept[name], old.Data) {
			f.Errorf("%d files are kept, want %d with %q", len(kept), i+1, name)
		}
	}
	if left := f.drafts(""); len(left) > 0 {
		f.Errorf("drafts are left: %v", left)
	}
	for _, other := range []string{"db", "db/dump", "db/dump.gz", "db/dump.tar", "dump.tar.gz", "db/dump.tar.gz/below"} {
		if kept := f.earlier(other); len(kept) > 0 {
			f.Errorf("%d files pass for versions of %q", len(kept), other)
		}
	}
}

// A worker may be frozen between its stat and its Keep.
func targetLateKeepIsChanged(f *targetFixture) {
	first, twin, other := NewVersion("a", 1, 100), NewVersion("a", 2, 100), NewVersion("a", 3, 100)
	twin.Data = first.Data
	f.publish(first)
	found := f.stat("a")
	for _, newer := range []Version{twin, other} {
		f.replace(newer)
		for _, place := range places {
			_, err := f.tryKeep("a", found, place)
			f.wantKind(err, storage.Changed)
		}
	}
	_, err := f.tryKeep("gone", found, storage.Beside)
	f.wantKind(err, storage.Changed)
	if kept := f.earlier("a"); len(kept) > 0 {
		f.Errorf("%d files are kept", len(kept))
	}
}

func targetKeepOverwritesNothing(f *targetFixture) {
	file := NewVersion("a.jpg", 1, 100)
	f.publish(file)
	squatter := NewVersion(storage.KeptName(file.Path, f.stat(file.Path), storage.Beside), 2, 100)
	f.publish(squatter)
	name := f.keep(file.Path, storage.Beside)
	f.wantFile(squatter)
	f.wantKept(name, file)

	// Two senders may create a generation at one time.
	twin := NewVersion(file.Path, 3, 100)
	twin.Created = file.Created
	f.replace(twin)
	f.wantKept(f.keep(file.Path, storage.Beside), twin)
	f.wantKept(name, file)
}

func targetKeepWhatOthersWrote(f *targetFixture) {
	contents := []string{"mine", "also", ""}
	for i, content := range contents {
		f.check(f.site.Write("a", []byte(content)))
		if o := f.stat("a"); o.Generation != nil || time.Since(o.Modified).Abs() > time.Hour {
			f.Fatalf("it is found as %+v", o)
		}
		name := f.keep("a", storage.ForAWhile)
		if again := f.keep("a", storage.ForAWhile); again != name {
			f.Errorf("a second Keep gives %q, and the first %q", again, name)
		}
		f.replace(NewVersion("a", byte(i), 10))
		if kept := f.earlier("a"); len(kept) != i+1 || string(kept[name]) != content {
			f.Errorf("%q is kept, want %q at %q", kept, content, name)
		}
	}
	for _, v := range Must(f.target.Versions(f.Context(), "a"))(f.T) {
		if !v.Foreign || v.Place != storage.ForAWhile {
			f.Errorf("it is listed as %+v", v)
		}
	}
}

func targetKeepOddNames(f *targetFixture) {
	long := strings.Repeat("語", 84)
	for i, name := range []string{
		"12:30.log", "12%3A30.log", ".env", "a b+c", "100%", long + ".a", long + "a.a", strings.Repeat(long+"/", 3) + "deep.txt",
	} {
		file := NewVersion(name, byte(i), 100)
		f.publish(file)
		for _, place := range []storage.Place{storage.Beside, storage.AsVersion} {
			kept := f.keep(name, place)
			if f.wantKept(kept, file); strings.Contains(kept, ":") {
				f.Errorf("%q is kept as %q", name, kept)
			}
		}
		if kept := f.earlier(name); len(kept) != 2 {
			f.Errorf("%d files are kept of %q, want 2", len(kept), name)
		}
	}
}

func targetWriteAtAKeptName(f *targetFixture) {
	current := NewVersion("folder/a.txt", 20, 100)
	f.publish(current)
	for i, write := range f.writers() {
		for _, place := range places {
			late := NewVersion(current.Path, byte(i), 100)
			late.Lineage, late.KeptAs = "late", storage.KeptName(late.Path, &storage.Object{Generation: &late.Generation}, place)
			write(late)
			f.wantKept(late.KeptAs, late)
			f.wantKind(f.tryWrite(late.Write(nil), Content(late.Data)), storage.Changed)
		}
	}
	f.wantFile(current)
	if kept := f.earlier(current.Path); len(kept) != len(f.writers())*len(places) {
		f.Errorf("%d files are kept", len(kept))
	}
}

func targetVersionsAreNoPaths(f *targetFixture) {
	file := NewVersion("a", 1, 100)
	f.publish(file)
	name, beside := f.keep("a", storage.AsVersion), f.keep("a", storage.Beside)
	asPath, asKept := NewVersion(name, 2, 100), NewVersion("a", 2, 100)
	asKept.KeptAs = name
	for _, intruder := range []Version{asPath, asKept} {
		f.wantKind(f.tryWrite(intruder.Write(f.stat(name)), Content(intruder.Data)), storage.Refused)
		_, err := f.target.CreateUpload(f.Context(), intruder.File)
		f.wantKind(err, storage.Refused)
	}
	for _, other := range []string{"a", beside, ".chunkline/id", path.Dir(name), path.Dir(name) + "/..", "other/" + name} {
		f.wantKind(f.target.Discard(f.Context(), other), storage.Refused)
	}
	f.wantFile(file)
	f.wantKept(name, file)
	f.wantKept(beside, file)
}

func targetPrune(f *targetFixture) {
	const day = 24 * time.Hour
	keep := func(path string, n byte, place storage.Place) string {
		file := NewVersion(path, n, 10)
		file.ModTime = file.Created.AddDate(-10, 0, 0)
		f.replace(file)
		return f.keep(path, place)
	}
	// The oldest generation is kept last, as when it is read late.
	second, third, first := keep("a", 2, storage.AsVersion), keep("a", 3, storage.AsVersion), keep("a", 1, storage.AsVersion)
	replaced, beside, other := keep("a", 4, storage.ForAWhile), keep("a", 5, storage.Beside), keep("ab", 1, storage.AsVersion)
	for _, step := range []struct {
		path             string
		policy           storage.Policy
		after            time.Duration
		stays, discarded int64
		gone             []string
	}{
		{"", storage.Policy{For: day}, 0, 5, 0, nil},
		{"a", storage.Policy{Versions: 2, For: day}, 0, 3, 1, []string{first}},
		{"", storage.Policy{Versions: 1, For: day}, 2 * day, 3, 1, []string{first, second}}, // the newest stays, whatever its place
		{"a", storage.Policy{For: day}, 2 * day, 0, 2, []string{first, second, replaced, third}},
	} {
		stays, discarded, err := storage.Prune(f.Context(), f.target, step.path, step.policy, time.Now().Add(step.after))
		if err != nil || stays != (storage.Usage{Files: step.stays, Bytes: 10 * step.stays}) || discarded.Files != step.discarded {
			f.Errorf("%+v: %+v stay and %+v are discarded (error: %v)", step, stays, discarded, err)
		}
		for _, name := range []string{first, second, third, replaced, beside, other, "a", "ab"} {
			if gone := f.stat(name) == nil; gone != slices.Contains(step.gone, name) {
				f.Fatalf("%+v: %q is gone: %t", step, name, gone)
			}
		}
	}
	f.check(f.target.Discard(f.Context(), first))
}
