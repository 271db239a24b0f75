package s3_test

import (
	"cmp"
	"reflect"
	"slices"

	"chunkline/deploy/testing/faults"
	"chunkline/source/chunk"
	"chunkline/storage"
	"chunkline/storage/storagetest"
)

const partSize = 5 << 20

// upload is a version whose parts are all in the store.
type upload struct {
	version
	storage.Upload
	parts []storage.Part
}

func (f *fixture) create(v version) storage.Upload {
	f.Helper()
	return storage.Upload{Path: v.Path, ID: must(f.dest.CreateUpload(f.Context(), v.File))(f.T)}
}

// upload sends the parts last first.
func (f *fixture) upload(v version) upload {
	f.Helper()
	u := upload{version: v, Upload: f.create(v)}
	for i, data := range slices.Backward(slices.Collect(slices.Chunk(v.Data, partSize))) {
		etag := must(f.dest.PutPart(f.Context(), u.Upload, int32(i+1), content(data)))(f.T)
		u.parts = slices.Insert(u.parts, 0, storage.Part{Number: int32(i + 1), ETag: etag, CRC: new(chunk.Checksum(data))})
	}
	return u
}

func (f *fixture) complete(u upload) error {
	return f.dest.Complete(f.Context(), u.Upload, u.parts, chunk.Checksum(u.Data))
}

func (f *fixture) wantParts(u storage.Upload, want ...storage.Part) {
	f.Helper()
	got := must(f.dest.Parts(f.Context(), u))(f.T)
	for i := range min(len(got), len(want)) {
		if got[i].CRC == nil {
			f.Log("choice: a listed part has no CRC")
			got[i].CRC = want[i].CRC
		}
	}
	if !reflect.DeepEqual(got, want) {
		f.Fatalf("the parts are %+v, want %+v", got, want)
	}
}

func (f *fixture) uploads(path string) []storage.Upload {
	f.Helper()
	return sorted(must(f.dest.Uploads(f.Context(), path))(f.T)...)
}

func sorted(uploads ...storage.Upload) []storage.Upload {
	return slices.SortedFunc(slices.Values(uploads), func(a, b storage.Upload) int { return cmp.Compare(a.ID, b.ID) })
}

func uploadIsInvisibleUntilComplete(f *fixture) {
	older := newVersion("a", 1, 1000)
	f.publish(older)
	u := f.upload(newVersion("a", 2, partSize+1000))
	f.wantParts(u.Upload, u.parts...)
	f.wantObject(older)
	check(f.T, f.complete(u))
	f.wantObject(u.version)
	if left := f.uploads("a"); len(left) > 0 {
		f.Errorf("still open: %v", left)
	}
	f.Logf("choice: a stat tells the CRC of a completed upload: %t", f.stat("a").CRC != nil)
}

func nothingAfterAbort(f *fixture) {
	u := f.upload(newVersion("a", 1, 1000))
	check(f.T, f.dest.Abort(f.Context(), u.Upload))
	_, err := f.dest.PutPart(f.Context(), u.Upload, 1, content(u.Data))
	wantKind(f.T, err, storage.NoUpload)
	_, err = f.dest.Parts(f.Context(), u.Upload)
	wantKind(f.T, err, storage.NoUpload)
	wantKind(f.T, f.complete(u), storage.NoUpload)
	f.wantNothing("a")
	check(f.T, f.dest.Abort(f.Context(), u.Upload))
}

func abortAfterComplete(f *fixture) {
	u := f.upload(newVersion("a", 1, partSize+1000))
	check(f.T, f.complete(u))
	check(f.T, f.dest.Abort(f.Context(), u.Upload))
	f.wantObject(u.version)
}

func (f *fixture) completeAgain(u upload) {
	f.Helper()
	err := f.complete(u)
	f.Logf("choice: the second Complete gives %v", err)
	if err != nil {
		wantKind(f.T, err, storage.NoUpload)
	}
}

func completeRepeated(f *fixture) {
	u := f.upload(newVersion("a", 1, 1000))
	f.disturb(faults.OpComplete, faults.DropReply())
	wantKind(f.T, f.complete(u), storage.Unknown)
	f.proxy.SetRule(nil)
	f.completeAgain(u)
	f.wantObject(u.version)
}

func oldCompleteAfterNewerPut(f *fixture) {
	u, newer := f.upload(newVersion("a", 1, 1000)), newVersion("a", 2, 1000)
	check(f.T, f.complete(u))
	f.publish(newer)
	f.completeAgain(u)
	f.wantObject(newer)
}

func badParts(f *fixture) {
	u := f.upload(newVersion("a", 1, partSize+1000))
	absent := u
	absent.parts = []storage.Part{u.parts[0], {Number: 3, ETag: u.parts[1].ETag, CRC: u.parts[1].CRC}}
	wantKind(f.T, f.complete(absent), storage.BadPart)

	other := newVersion("a", 2, 1000).Data
	etag := must(f.dest.PutPart(f.Context(), u.Upload, 2, content(other)))(f.T)
	err := f.complete(u)
	f.Logf("choice: naming a part that was replaced gives %v", err)
	if err == nil { // the store has kept both, and must take the one named
		f.wantObject(u.version)
		return
	}
	wantKind(f.T, err, storage.BadPart)
	f.wantNothing("a")

	// The upload outlives these refusals, and can be mended.
	u.parts[1].ETag = must(f.dest.PutPart(f.Context(), u.Upload, 2, content(u.Data[partSize:])))(f.T)
	if etag == u.parts[1].ETag {
		f.Errorf("parts of different bytes share the ETag %s", etag)
	}
	check(f.T, f.complete(u))
	f.wantObject(u.version)
}

func listUploads(f *fixture) {
	a1, a2, longer := f.create(newVersion("d/a", 1, 0)), f.create(newVersion("d/a", 2, 0)), f.create(newVersion("d/ab", 1, 0))
	if got := f.uploads("d/a"); !slices.Equal(got, sorted(a1, a2)) {
		f.Errorf("the uploads on d/a are %v, want %v", got, sorted(a1, a2))
	}
	all := f.uploads("")
	f.Logf("choice: a listing of any path finds %d of 3 uploads", len(all))
	if len(all) > 0 && !slices.Equal(all, sorted(a1, a2, longer)) {
		f.Errorf("the uploads on any path are %v", all)
	}
	f.wantParts(a1)
	check(f.T, f.dest.Abort(f.Context(), a1))
	if got := f.uploads("d/a"); !slices.Equal(got, sorted(a2)) {
		f.Errorf("after an abort the uploads are %v, want %v", got, a2)
	}
	if got := f.uploads("none"); len(got) > 0 {
		f.Errorf("an unused path has the uploads %v", got)
	}
}

func partDamagedInTransit(f *fixture) {
	u := f.upload(newVersion("a", 1, 300_000))
	f.disturb(faults.OpUploadPart, faults.FlipRequest(500))
	for _, number := range []int32{1, 2} {
		_, err := f.dest.PutPart(f.Context(), u.Upload, number, content(u.Data))
		wantKind(f.T, err, storage.Unavailable)
	}
	f.wantParts(u.Upload, u.parts...)
	if err := f.complete(u); err != nil {
		f.Logf("choice: a refused part spoils the valid one of its number: %v", err)
		wantKind(f.T, err, storage.BadPart)
		f.wantNothing("a")
		f.proxy.SetRule(nil)
		u.parts[0].ETag = must(f.dest.PutPart(f.Context(), u.Upload, 1, content(u.Data)))(f.T)
		check(f.T, f.complete(u))
	}
	f.wantObject(u.version)
}

func partThatEndsEarly(f *fixture) {
	u := f.upload(newVersion("a", 1, 300_000))
	for i, body := range storagetest.EndingEarly(u.Data) {
		short := content(u.Data)
		short.Reader = body
		_, err := f.dest.PutPart(f.Context(), u.Upload, int32(i+1), short)
		wantKind(f.T, err, storage.Unknown)
	}
	f.wantParts(u.Upload, u.parts...)
	check(f.T, f.complete(u))
	f.wantObject(u.version)
}
