package storagetest

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"chunkline/source/chunk"
	"chunkline/storage"
)

// Version is one generation of a file, with its bytes.
type Version struct {
	storage.File
	Data []byte
}

// NewVersion returns the nth generation of a path, with bytes that depend only on n.
func NewVersion(path string, n byte, size int) Version {
	v := Version{Data: make([]byte, size)}
	v.Generation = chunk.Generation{Path: path, Created: time.Date(2026, 1, 2, 3, 4, int(n), 5, time.UTC), ID: "id-" + string('a'+rune(n))}
	_, _ = rand.NewChaCha8([32]byte{n}).Read(v.Data) // it cannot fail
	return v
}

// Write describes the write of v over replace.
func (v Version) Write(replace *storage.Object) storage.Write {
	return storage.Write{File: v.File, Size: int64(len(v.Data)), CRC: chunk.Checksum(v.Data), Replace: replace, Within: 5 * time.Minute}
}

// Content returns data with its size and CRC.
func Content(data []byte) storage.Content {
	return storage.Content{Reader: bytes.NewReader(data), Size: int64(len(data)), CRC: chunk.Checksum(data)}
}

// WantKind ends the test unless err is of one of the kinds.
func WantKind(t *testing.T, err error, kinds ...storage.Kind) {
	t.Helper()
	for _, kind := range kinds {
		if err != nil && storage.KindOf(err) == kind {
			return
		}
	}
	t.Fatalf("got %v (%v), want an error of kind %v", err, storage.KindOf(err), kinds)
}

// Check ends the test on an error.
func Check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Must returns a function that gives the value, or ends the test on an error.
func Must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		Check(t, err)
		return value
	}
}

// EndingEarly yields all but the last byte, as a merge does on finding that
// what it has passed on was damaged.
func EndingEarly(data []byte) []io.Reader {
	most := data[:len(data)-1]
	return []io.Reader{bytes.NewReader(most), io.MultiReader(bytes.NewReader(most), iotest.ErrReader(errors.New("unreadable")))}
}

// OddPaths are legal paths that a store may mistake for others.
var OddPaths = []string{
	"a b/ c ", "a+b=c&d", "100%", "%2F%41", "what?x=1#y", `"<'>"`, "a;b,c:d@e$f", "[x]{y}(z)*!~^`|", `back\slash`,
	"caf\u00e9", "cafe\u0301", "文件/🙂.txt", "-", "...", strings.Repeat("n", 200),
}

// WantPublished holds a store to what Published promises.
func WantPublished(t *testing.T, files storage.Published, v Version) {
	t.Helper()
	o, body, err := files.Open(t.Context(), v.Path)
	Check(t, err)
	defer body.Close()
	if !o.AsSent() || o.Generation.Compare(v.Generation) != 0 || o.Size != int64(len(v.Data)) || !bytes.Equal(Must(io.ReadAll(body))(t), v.Data) {
		t.Fatalf("%q opens as %+v, want the %d bytes of generation %s", v.Path, o, len(v.Data), v.ID)
	}
	_, _, err = files.Open(t.Context(), "never sent")
	WantKind(t, err, storage.Missing)
}

// Complete prepares an upload's commit over whatever is at its path, and carries it out.
func Complete(ctx context.Context, target storage.Target, upload storage.Upload, parts []storage.Part, crc uint64) error {
	found, _ := target.Stat(ctx, upload.Path) // a name that cannot be read is refused again below
	commit, err := target.PrepareCommit(ctx, upload, parts, crc, found, 5*time.Minute)
	if err == nil {
		_, err = commit(ctx)
	}
	return err
}
