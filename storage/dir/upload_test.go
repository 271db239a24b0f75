package dir_test

import (
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"chunkline/source/chunk"
	"chunkline/storage"
	"chunkline/storage/storagetest"
)

// soleWriter is a new process's view of the directory.
func soleWriter(t *testing.T, root string) storage.Target { return marked(t, root).Target(true) }

const smallPart = 1000

// uploaded returns an upload that has all parts of v.
func uploaded(t *testing.T, target storage.Target, v version) (upload storage.Upload, parts []storage.Part) {
	v.PartSize = smallPart
	upload = storage.Upload{Path: v.Path, ID: must(target.CreateUpload(t.Context(), v.File))(t)}
	for data := range slices.Chunk(v.Data, smallPart) {
		number := int32(len(parts) + 1)
		parts = append(parts, storage.Part{Number: number, ETag: must(target.PutPart(t.Context(), upload, number, content(data)))(t)})
	}
	return upload, parts
}

func TestUploadIsCheckedAndCompletedAfterARestart(t *testing.T) {
	f, v := newFolder(t), newVersion("a/b", 1, 2500)
	v.ModTime, v.Mode = time.Unix(1_700_000_000, 0), new(fs.FileMode(0o640))
	upload, parts := uploaded(t, soleWriter(t, f.root), v)
	data := must(os.OpenFile(f.at(".chunkline/uploads/"+upload.ID+".part"), os.O_WRONLY, 0))(t)
	must(data.WriteAt([]byte("torn"), 1500))(t)
	check(t, data.Close())

	target := soleWriter(t, f.root)
	wantKind(t, storagetest.Complete(t.Context(), target, upload, parts, chunk.Checksum(v.Data)), storage.BadPart)
	for i, p := range must(target.Parts(t.Context(), upload))(t) {
		if intact := p.ETag == parts[i].ETag; intact == (p.Number == 2) {
			t.Errorf("part %d is intact: %t", p.Number, intact)
		}
	}
	must(target.PutPart(t.Context(), upload, 2, content(v.Data[1000:2000])))(t)
	check(t, storagetest.Complete(t.Context(), target, upload, parts, chunk.Checksum(v.Data)))
	f.want(v)
	if info := must(os.Stat(f.at(v.Path)))(t); info.Mode() != *v.Mode || !info.ModTime().Equal(v.ModTime) {
		t.Errorf("the file has mode %v and time %v", info.Mode(), info.ModTime())
	}
	_, err := target.PutPart(t.Context(), upload, 1, content(make([]byte, smallPart)))
	wantKind(t, err, storage.NoUpload)
	f.want(v)
	if left := must(os.ReadDir(f.at(".chunkline/uploads")))(t); len(left) > 0 {
		t.Errorf("%v is left", left)
	}
}

func TestUploadOfAReadOnlyFileOutlastsACrashBeforeItsRename(t *testing.T) {
	if os.Geteuid() == 0 {
		t.Skip("root may write to any file")
	}
	f, v := newFolder(t), newVersion("a", 1, 2500)
	v.Mode = new(fs.FileMode(0o444))
	upload, parts := uploaded(t, soleWriter(t, f.root), v)
	check(t, os.Chmod(f.at(".chunkline/uploads/"+upload.ID+".part"), *v.Mode))
	check(t, storagetest.Complete(t.Context(), soleWriter(t, f.root), upload, parts, chunk.Checksum(v.Data)))
	f.want(v)
}

func TestPartThatIsOverwrittenHalfwayIsNoLongerBelieved(t *testing.T) {
	f, v := newFolder(t), newVersion("a", 1, 2500)
	target := soleWriter(t, f.root)
	upload, parts := uploaded(t, target, v)
	other := content(newVersion("a", 2, smallPart).Data)
	other.Reader = io.LimitReader(other.Reader, 10)
	_, err := target.PutPart(t.Context(), upload, 1, other)
	wantKind(t, err, storage.Unavailable)
	wantKind(t, storagetest.Complete(t.Context(), target, upload, parts, chunk.Checksum(v.Data)), storage.BadPart)
}

func TestLeftoversOfUploadsAreRemoved(t *testing.T) {
	f := newFolder(t)
	target := soleWriter(t, f.root)
	kept, _ := uploaded(t, target, newVersion("kept", 1, 10))
	for _, extension := range []string{".json", ".part"} {
		half, _ := uploaded(t, target, newVersion("half", 1, 10))
		check(t, os.Remove(f.at(".chunkline/uploads/"+half.ID+extension)))
	}
	if listed := must(target.Uploads(t.Context(), ""))(t); !slices.Equal(listed, []storage.Upload{kept}) || len(must(os.ReadDir(f.at(".chunkline/uploads")))(t)) != 2 {
		t.Errorf("the uploads are %v, or others have left files", listed)
	}
	check(t, f.Reset())
	if listed := must(target.Uploads(t.Context(), ""))(t); len(listed) > 0 {
		t.Errorf("a new ledger finds %v", listed)
	}
}

func TestUploadHeaderOfVersion1(t *testing.T) {
	f, v := newFolder(t), newVersion("a", 1, 1500)
	upload := storage.Upload{Path: "a", ID: "ca978112ca1bbdcafac231b39a23dc4d.sample"}
	name := f.at(".chunkline/uploads/" + upload.ID)
	check(t, os.MkdirAll(filepath.Dir(name), 0o755))
	check(t, os.WriteFile(name+".json", must(os.ReadFile("testdata/upload-v1.json"))(t), 0o644))
	check(t, os.WriteFile(name+".part", v.Data, 0o644))
	target := soleWriter(t, f.root)
	check(t, storagetest.Complete(t.Context(), target, upload, must(target.Parts(t.Context(), upload))(t), chunk.Checksum(v.Data)))
	f.want(v)
}

// Only a write hangs on a frozen file system.
func TestProbeOfADirectoryWritesToIt(t *testing.T) {
	f := newFolder(t)
	target, own, past := soleWriter(t, f.root), f.at(".chunkline"), time.Unix(1_700_000_000, 0)
	check(t, os.Chtimes(own, past, past))
	check(t, target.Probe(t.Context(), time.Minute))
	if !must(os.Stat(own))(t).ModTime().After(past) {
		t.Error("the probe has only read")
	}
}
