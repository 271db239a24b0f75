package azure_test

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blob"

	"chunkline/deploy/testing/faults"
	"chunkline/source/chunk"
	"chunkline/storage"
	"chunkline/storage/storagetest"
)

func (f *fixture) properties(name string) blob.GetPropertiesResponse {
	f.Helper()
	return must(f.blobs.NewBlobClient(folder+name).GetProperties(f.Context(), nil))(f.T)
}

func TestStoredFormats(t *testing.T) {
	forBoth(t, func(f *fixture) {
		file := storagetest.NewVersion("a/b.json", 1, 0)
		file.Data, file.Lineage, file.ModTime = []byte("hello"), "camera", time.Unix(1_700_000_000, 1200)
		file.Meta = chunk.Metadata{"camera-model": "Über", "1st": "yes", "chunkline-id": "forged"}
		upload, parts := f.stage(file)
		if names, want := f.names(), ".chunkline/uploads/"+storage.PathKey(file.Path)+"."+upload.ID; !slices.Equal(names, []string{want}) {
			f.Errorf("the upload is %q, want %q", names, want)
		}
		block := fmt.Sprintf("%x", must(base64.StdEncoding.DecodeString(parts[0].ETag))(f.T))
		if want := upload.ID + "00000001" + "3377857006524257"; len(block) != 72 || !strings.HasPrefix(block, want) {
			f.Errorf("the block's id is %s, want %s and 8 bytes", block, want)
		}
		check(f.T, storagetest.Complete(f.Context(), f.target, upload, parts, chunk.Checksum(file.Data)))

		properties := f.properties(file.Path)
		var lines []string
		for name, value := range properties.Metadata {
			lines = append(lines, strings.ToLower(name)+": "+*value+"\n")
		}
		slices.Sort(lines)
		if got := strings.Join(lines, ""); got != string(must(os.ReadFile("testdata/blob-v1.txt"))(f.T)) || *properties.ContentType != "application/json" {
			f.Errorf("the blob has the type %s and the metadata\n%s", *properties.ContentType, got)
		}
		if o := f.stat(file.Path); !o.AsSent() || o.Lineage != "camera" || *o.CRC != chunk.Checksum(file.Data) {
			f.Errorf("it is found as %+v", o)
		}
	})
}

func TestWhatOthersDoToABlob(t *testing.T) {
	t.Parallel()
	f := newFixture(t, withKey)
	file := storagetest.NewVersion("a", 1, 4)
	f.publish(file)
	meta := f.properties("a").Metadata

	check(t, f.put("copy", file.Data, meta))
	if o := f.stat("copy"); o.Generation != nil {
		t.Errorf("a copy under another name is found as %+v", o)
	}
	for _, edit := range []string{"same", "longer"} {
		check(t, f.put("a", []byte(edit), meta))
		o := f.stat("a")
		if o.Generation == nil || !o.Altered || o.CRC != nil || o.Edited.IsZero() {
			t.Fatalf("the edit %q is found as %+v", edit, o)
		}
		name := must(f.target.Keep(t.Context(), storage.Lease{}, "a", o, storage.ForAWhile))(t)
		if again := must(f.target.Keep(t.Context(), storage.Lease{}, "a", o, storage.ForAWhile))(t); again != name || string(f.read(name)) != edit || !f.stat(name).Altered {
			t.Errorf("it is kept as %q and %q, which is %+v", name, again, f.stat(name))
		}
	}

	later := maps.Clone(meta)
	later["Chunkline"] = new("99")
	check(t, f.put("a", file.Data, later))
	if _, err := f.Stat(t.Context(), "a"); storage.KindOf(err) != storage.Refused || !errors.As(err, new(storage.UnknownFormat)) {
		t.Errorf("a later format gives %v", err)
	}
	check(t, f.put("folder", nil, map[string]*string{"hdi_isfolder": new("true")}))
	_, err := f.Stat(t.Context(), "folder")
	wantKind(t, err, storage.Refused)
	check(t, f.Walk(t.Context(), "", func(e storage.Entry) error {
		if e.Path == "folder" {
			t.Error("a directory is listed as a file")
		}
		return nil
	}))
}

func TestOddPaths(t *testing.T) {
	forBoth(t, func(f *fixture) {
		f.publish(storagetest.NewVersion("back/slash", 20, 10))
		for i, path := range storagetest.OddPaths {
			file := storagetest.NewVersion(path, byte(i), 10)
			if strings.Contains(path, `\`) {
				_, err := f.target.CreateUpload(f.Context(), file.File)
				if wantKind(f.T, err, storage.Refused); f.stat(path) != nil || !strings.Contains(err.Error(), "backslash") {
					f.Errorf("%q passes for another path, or its refusal is unclear: %v", path, err)
				}
				continue
			}
			f.publish(file)
			kept := must(f.target.Keep(f.Context(), storage.Lease{}, path, f.stat(path), storage.Beside))(f.T)
			if names := f.names(); !slices.Contains(names, path) || !bytes.Equal(f.read(kept), file.Data) {
				f.Errorf("%q is not among %q, or is not kept", path, names)
			}
		}
	})
}

func TestKeepCopiesWithinTheStoreIfItCan(t *testing.T) {
	forBoth(t, func(f *fixture) {
		file := storagetest.NewVersion("a", 1, 100_000)
		f.publish(file)
		keep := func(place storage.Place) (string, error) {
			f.proxy.ResetLog()
			return f.target.Keep(f.Context(), storage.Lease{}, "a", f.stat("a"), place)
		}
		name := must(keep(storage.Beside))(f.T)
		if f.proxy.Count(faults.OpGet)+f.proxy.Count(faults.OpUploadPart) > 0 || !bytes.Equal(f.read(name), file.Data) {
			f.Error("the bytes went through the worker, or are wrong")
		}

		// A firewall keeps the store from reading its own blobs.
		var damaged faults.Op
		rule := func(r faults.Request) faults.Action {
			switch {
			case r.Op == faults.OpCopy:
				return faults.Refuse(http.StatusForbidden, "CannotVerifyCopySource")
			case r.Op != damaged:
				return faults.Pass()
			}
			if damaged = ""; r.Op == faults.OpGet {
				return faults.FlipResponse(500)
			}
			return faults.FlipRequest(500)
		}
		damaged = faults.OpUploadPart
		f.proxy.SetRule(rule)
		_, err := keep(storage.AsVersion)
		wantKind(f.T, err, storage.Unavailable)
		damaged = faults.OpGet
		f.proxy.SetRule(rule)
		if name = must(keep(storage.AsVersion))(f.T); !bytes.Equal(f.read(name), file.Data) {
			f.Error("a damaged copy is kept")
		}

		// A copy from an attempt of long ago counts from now.
		before := f.stat(name)
		f.at(2*time.Hour, func() { must(keep(storage.AsVersion))(f.T) })
		if after := f.stat(name); after.ETag == before.ETag || !after.Kept || after.Altered {
			f.Errorf("%+v has become %+v", before, after)
		}
	})
}

func TestKeepABlobOfSeveralBlocks(t *testing.T) {
	t.Parallel()
	f := newFixture(t, withKey)
	file := storagetest.NewVersion("a", 1, 32<<20+1)
	f.publish(file)
	name := must(f.target.Keep(t.Context(), storage.Lease{}, "a", f.stat("a"), storage.Beside))(t)
	if blocks := f.proxy.Count(faults.OpCopy); blocks != 2 || !bytes.Equal(f.read(name), file.Data) {
		t.Errorf("it was copied in %d blocks, want 2 with its bytes", blocks)
	}
}
