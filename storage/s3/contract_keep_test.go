package s3_test

import (
	"bytes"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/minio/minio-go/v7"

	"chunkline/deploy/testing/faults"
	"chunkline/source/chunk"
	"chunkline/storage"
)

const leastPart = 5 << 20

func (f *fixture) keep(path string, found *storage.Object, place storage.Place) (string, error) {
	return f.dest.Target(false).Keep(f.Context(), storage.Lease{}, path, found, place)
}

func (f *fixture) wantKept(name string, v version) {
	f.Helper()
	v.Path = name
	f.wantObject(v)
}

func keptCopyIsTheSame(f *fixture) {
	f.Logf("choice: CopyObject is used: %t", f.dest.UsesCopyObject())
	f.dest.CopyInPartsOf(leastPart)
	for n, size := range []int{0, 100, leastPart + 100} {
		v := newVersion("a b+%20.json", byte(n), size)
		v.Lineage, v.ModTime, v.Meta = "camera", time.Unix(1_700_000_000, 0), chunk.Metadata{"plain": "two words", "script": "日本語"}
		found := f.publish(v)
		for _, place := range []storage.Place{storage.Beside, storage.AsVersion} {
			name := must(f.keep(v.Path, found, place))(f.T)
			f.wantKept(name, v)
			if got, want := f.headers(name), f.headers(v.Path); !maps.EqualFunc(got, want, slices.Equal) {
				f.Errorf("the copy of %d bytes has the headers\n%q, want\n%q", size, got, want)
			}
			if crc := f.stat(name).CRC; crc == nil {
				f.Errorf("the copy of %d bytes has no checksum", size)
			}
			if left := f.uploads(name); len(left) > 0 {
				f.Errorf("%v are left open", left)
			}
		}
	}
	if n := f.proxy.Count(faults.OpComplete); n != 2 {
		f.Errorf("%d copies were made in parts, want 2", n)
	}
	if versions := must(f.dest.Earlier(f.Context(), "a b+%20.json"))(f.T); len(versions) != 6 {
		f.Errorf("the versions are %+v", versions)
	}
}

// The path is replaced after Keep has checked it, and before the store gets the request that reads it.
func stalledCopyIsFenced(f *fixture) {
	f.dest.CopyInPartsOf(leastPart)
	for _, size := range []int{100, leastPart + 100} {
		old, newer := newVersion("a", 1, size), newVersion("a", 2, size)
		found := f.publish(old)
		var once sync.Once
		f.proxy.SetRule(func(r faults.Request) faults.Action {
			if r.Op == faults.OpCopy || r.Op == faults.OpGet {
				once.Do(func() {
					_, err := f.raw.PutObject(f.Context(), bucket, f.at.Prefix+"a", bytes.NewReader(newer.Data), int64(size), minio.PutObjectOptions{})
					if err != nil {
						f.Error(err)
					}
				})
			}
			return faults.Pass()
		})
		_, err := f.keep("a", found, storage.Beside)
		wantKind(f.T, err, storage.Changed)
		name := storage.KeptName("a", found, storage.Beside)
		if f.wantNothing(name); len(f.uploads(name)) > 0 {
			f.Error("the copy's upload is left open")
		}
	}
}

func abandonedCopy(f *fixture) {
	f.dest.CopyInPartsOf(leastPart)
	v := newVersion("a", 1, leastPart+100)
	found := f.publish(v)
	v.KeptAs = storage.KeptName("a", found, storage.ForAWhile)
	left := storage.Upload{Path: v.KeptAs, ID: must(f.dest.CreateUpload(f.Context(), v.File))(f.T)}
	must(f.dest.PutPart(f.Context(), left, 1, content(v.Data[:100])))(f.T)
	if !must(f.dest.InUse(f.Context(), left, 0))(f.T) {
		f.Error("the sweep would abort a copy that is under way")
	}
	later := connect(f.T, f.at.String(), f.server.Endpoint, f.server.AccessKey, f.server.SecretKey)
	later.Backdate(f.T, -time.Hour, func() {
		if must(later.InUse(f.Context(), left, 24*time.Hour))(f.T) {
			f.Error("the sweep would spare a copy that has had no part for an hour")
		}
	})
	f.wantKept(must(f.keep("a", found, storage.ForAWhile))(f.T), v)
	if open := f.uploads(v.KeptAs); len(open) > 0 {
		f.Errorf("%v are left open", open)
	}
}

func refusedCopyNamesThePermission(f *fixture) {
	found := f.publish(newVersion("a", 1, 100))
	name := must(f.keep("a", found, storage.AsVersion))(f.T)
	f.proxy.SetRule(func(r faults.Request) faults.Action {
		if r.Op == faults.OpCopy || r.Op == faults.OpPut || r.Op == faults.OpDelete {
			return faults.Refuse(http.StatusForbidden, "AccessDenied")
		}
		return faults.Pass()
	})
	_, keepErr := f.keep("a", found, storage.ForAWhile)
	for permission, err := range map[string]error{"s3:PutObject": keepErr, "s3:DeleteObject": f.dest.Target(false).Discard(f.Context(), name)} {
		if !storage.Denied(err) || !strings.Contains(err.Error(), permission) {
			f.Errorf("got %v, want a refusal that names %s", err, permission)
		}
	}
}

func editThatKeepsTheMetadata(f *fixture) {
	f.publish(newVersion("a", 1, 100))
	var metadata strings.Builder
	check(f.T, f.headers("a").WriteSubset(&metadata, map[string]bool{"Content-Type": true}))
	edit := newVersion("a", 2, 50)
	f.plant(edit, metadata.String()+"\n")
	found := f.stat("a")
	if !found.Altered || found.Edited.IsZero() || found.Size != 50 || found.CRC != nil {
		f.Fatalf("it is found as %+v", found)
	}
	kept, body, err := f.dest.Open(f.Context(), must(f.keep("a", found, storage.ForAWhile))(f.T))
	check(f.T, err)
	defer body.Close()
	if !kept.Altered || !bytes.Equal(must(io.ReadAll(body))(f.T), edit.Data) {
		f.Errorf("it is kept as %+v", kept)
	}
}

func editedCountsFromTheSetUp(f *fixture) {
	theirs := newVersion("theirs", 1, 10)
	f.plant(theirs, "\n")
	for range 2 { // the time of the set-up is unknown at first
		if o := f.stat("theirs"); !o.Edited.IsZero() {
			f.Errorf("an object from before the set-up is found as %+v", o)
		}
		check(f.T, f.dest.Identify(f.Context(), ""))
	}
	// A store's dates are in whole seconds.
	setUp, tick := f.stat(".chunkline/id").Modified, time.Tick(100*time.Millisecond)
	for !f.stat("theirs").Modified.After(setUp) {
		<-tick
		f.plant(theirs, "\n")
	}
	if o := f.stat("theirs"); !o.Edited.Equal(o.Modified) {
		f.Errorf("an object from after the set-up is found as %+v", o)
	}
	if o := f.publish(theirs); !o.Edited.IsZero() {
		f.Errorf("a generation is found as %+v", o)
	}
}
