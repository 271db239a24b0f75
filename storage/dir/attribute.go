package dir

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strconv"
	"time"

	"github.com/pkg/xattr"

	"chunkline/source/chunk"
	"chunkline/storage"
)

const (
	attributeName = "user.chunkline"
	// directoryFormat is the version of the attribute and of the sidecar. Version 2 adds the lineage and the length.
	directoryFormat = 2
	// uploadFormat is the version of an upload's header. Version 2 adds the folders' modes, the lineage and the kept name.
	uploadFormat = 2
)

// generationAttribute is how a file names its generation. It is an extended attribute, so it
// arrives in the same rename as the bytes and goes away with them. On a file system without
// extended attributes it is kept in a sidecar.
type generationAttribute struct {
	Format  int       `json:"chunkline"`
	Created time.Time `json:"created"`
	ID      string    `json:"id"`
	CRC     string    `json:"crc64"`
	// Path is a storage.PathKey. A file that someone moves to another path takes its
	// attribute along, and is no generation of that path. A kept file has the key of the path that it was kept from.
	Path string `json:"path"`
	// Modified is the file's modification time as it was published, in
	// nanoseconds. The attribute outlives a change in place.
	Modified int64 `json:"mtime,string"`
	// Length is the file's size as it was published. It is nil in version 1.
	Length  *int64 `json:"length,string,omitempty"`
	Lineage string `json:"lineage,omitempty"`
}

func (a *generationAttribute) generation(path string) chunk.Generation {
	return chunk.Generation{Path: path, Created: a.Created, ID: a.ID}
}

// write fails with errors.ErrUnsupported on a file system without extended attributes.
func (a generationAttribute) write(file *os.File) error {
	text, err := json.Marshal(a)
	if err != nil {
		return err
	}
	if !xattr.XATTR_SUPPORTED {
		return errors.ErrUnsupported
	}
	return xattr.FSet(file, attributeName, text)
}

// readGeneration returns nil unless the file's attribute or a sidecar says that it was published or kept at path.
func readGeneration(root *os.Root, file *os.File, info fs.FileInfo, path string) (*generationAttribute, error) {
	if a, err := readAttribute(file, path); a != nil || err != nil {
		return a, err
	}
	return readSidecar(root, path, func(s *sidecar) bool { return s.describes(info) })
}

// readAttribute returns nil if the file has no attribute of its own path, or of one that it is kept from.
func readAttribute(file *os.File, path string) (*generationAttribute, error) {
	text, err := xattr.FGet(file, attributeName)
	if err != nil && !errors.Is(err, xattr.ENOATTR) && !declined(err) {
		return nil, fmt.Errorf("read the file's generation: %w", err)
	}
	a, err := decodeVersioned[generationAttribute](text, "the file's attribute "+attributeName, directoryFormat)
	if a == nil || a.ID == "" || a.Path != storage.PathKey(path) && !storage.Keeps(path, a.Path, a.generation(path)) {
		return nil, err
	}
	return a, nil
}

// decodeVersioned reads one of a directory's JSON formats, up to the newest version. It returns
// nil for a text that was cut short, or that chunkline did not write.
func decodeVersioned[T generationAttribute | sidecar | uploadHeader](text []byte, where string, newest int) (*T, error) {
	// The version is read alone, since another version's fields may be of other types.
	var head struct {
		Format json.RawMessage `json:"chunkline"`
	}
	if json.Unmarshal(text, &head) != nil || head.Format == nil {
		return nil, nil //nolint:nilerr // what chunkline wrote always names its version
	}
	if format, err := strconv.Atoi(string(head.Format)); err != nil || format < 1 || format > newest {
		return nil, storage.UnknownFormat{Where: where, Version: string(head.Format)}
	}
	var value T
	if json.Unmarshal(text, &value) != nil {
		return nil, nil //nolint:nilerr // nor did chunkline write this
	}
	return &value, nil
}
