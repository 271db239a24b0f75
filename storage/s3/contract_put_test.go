package s3_test

import (
	"bytes"
	"time"

	"github.com/minio/minio-go/v7"

	"chunkline/deploy/testing/faults"
	"chunkline/storage"
	"chunkline/storage/s3"
	"chunkline/storage/storagetest"
)

func putNeedsAnEmptyPath(f *fixture) {
	older, newer := newVersion("a", 1, 1000), newVersion("a", 2, 1000)
	f.wantNothing("a")
	stale := f.prepare(older.Write(nil))
	check(f.T, f.put(newer, nil))
	wantKind(f.T, stale(f.Context(), bytes.NewReader(older.Data)), storage.Changed)
	f.wantObject(newer)
}

func putNeedsTheObjectItReplaces(f *fixture) {
	first := f.publish(newVersion("a", 1, 1000))
	older, newer := newVersion("a", 2, 1000), newVersion("a", 3, 1000)
	stale := f.prepare(older.Write(first))
	check(f.T, f.put(newer, first))
	wantKind(f.T, stale(f.Context(), bytes.NewReader(older.Data)), storage.Changed)
	f.wantObject(newer)
}

// Some stores ignore If-Match on a missing key, which is one reason why a
// write must also expire.
func putOverARemovedObject(f *fixture) {
	first, next := f.publish(newVersion("a", 1, 1000)), newVersion("a", 2, 1000)
	check(f.T, f.raw.RemoveObject(f.Context(), bucket, f.at.Prefix+"a", minio.RemoveObjectOptions{}))
	err := f.put(next, first)
	f.Logf("choice: If-Match on a missing key gives %v", err)
	if err == nil {
		f.wantObject(next)
		return
	}
	wantKind(f.T, err, storage.Changed)
	f.wantNothing("a")
}

func putExpires(f *fixture) {
	v := newVersion("a", 1, 1000)
	w := v.Write(nil)
	w.Within = time.Minute
	var put s3.Put
	f.dest.Backdate(f.T, w.Within, func() { put = f.prepare(w) })
	wantKind(f.T, put(f.Context(), bytes.NewReader(v.Data)), storage.Unavailable)
	f.wantNothing("a")
}

func putDamagedInTransit(f *fixture) {
	good := newVersion("old", 1, 1000)
	object := f.publish(good)
	f.disturb(faults.OpPut, faults.FlipRequest(500))
	for _, size := range []int{1000, 9 << 20} {
		wantKind(f.T, f.put(newVersion("new", 2, size), nil), storage.Unavailable)
		f.wantNothing("new")
		wantKind(f.T, f.put(newVersion("old", 2, size), object), storage.Unavailable)
		f.wantObject(good)
	}
}

func putThatEndsEarly(f *fixture) {
	good, next := newVersion("a", 1, 1000), newVersion("a", 2, 300_000)
	object := f.publish(good)
	for _, body := range storagetest.EndingEarly(next.Data) {
		wantKind(f.T, f.prepare(next.Write(object))(f.Context(), body), storage.Unknown)
		f.wantObject(good)
	}
	f.disturb(faults.OpPut, faults.TruncateRequest(200_000))
	wantKind(f.T, f.put(next, object), storage.Unknown)
	f.wantObject(good)

	// Had any of them landed since, this one's condition would fail.
	f.proxy.SetRule(nil)
	check(f.T, f.put(next, object))
	f.wantObject(next)
}

func putWithALostReply(f *fixture) {
	v := newVersion("a", 1, 1000)
	f.disturb(faults.OpPut, faults.DropReply())
	wantKind(f.T, f.put(v, nil), storage.Unknown)
	f.wantObject(v)
	if n := f.proxy.Count(faults.OpPut); n != 1 {
		f.Errorf("the write was sent %d times", n)
	}
}
