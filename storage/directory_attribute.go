package storage

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strconv"
	"time"

	"chunkline/source/chunk"

	"github.com/pkg/xattr"
)

const (
	attributeName = "user.chunkline"
	// directoryFormat is the version of the attribute, the sidecar and the header of an upload.
	directoryFormat = 1
)

// generationAttribute is how a file names its generation. It is an extended attribute, so it
// arrives in the same rename as the bytes and goes away with them. On a file system without
// extended attributes it is kept in a sidecar.
type generationAttribute struct {
	Format  int       `json:"chunkline"`
	Created time.Time `json:"created"`
	ID      string    `json:"id"`
	CRC     string    `json:"crc64"`
	// Path is a pathKey. A file that someone moves to another path takes its
	// attribute along, and is no generation of that path.
	Path string `json:"path"`
	// Modified is the file's modification time as it was published, in
	// nanoseconds. The attribute outlives a change in place.
	Modified int64 `json:"mtime,string"`
}

func (a *generationAttribute) generation(path string) chunk.Generation {
	return chunk.Generation{Path: path, Created: a.Created, ID: a.ID}
}

// pathKey stands for a path where the path may be too long.
func pathKey(path string) string {
	sum := sha256.Sum256([]byte(path))
	return hex.EncodeToString(sum[:16])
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

// readAttribute returns nil if the file has no attribute of its own path.
func readAttribute(file *os.File, path string) (*generationAttribute, error) {
	text, err := xattr.FGet(file, attributeName)
	if err != nil && !errors.Is(err, xattr.ENOATTR) && !errors.Is(err, errors.ErrUnsupported) {
		return nil, fmt.Errorf("read the file's generation: %w", err)
	}
	a, err := decodeVersioned[generationAttribute](text, "the file's attribute "+attributeName)
	if a == nil || a.ID == "" || a.Path != pathKey(path) {
		return nil, err
	}
	return a, nil
}

// decodeVersioned reads version 1 of one of a directory's JSON formats. It returns
// nil for a text that was cut short, or that chunkline did not write.
func decodeVersioned[T generationAttribute | sidecar | uploadHeader](text []byte, where string) (*T, error) {
	// The version is read alone, since another version's fields may be of other types.
	var head struct {
		Format json.RawMessage `json:"chunkline"`
	}
	if json.Unmarshal(text, &head) != nil || head.Format == nil {
		return nil, nil //nolint:nilerr // what chunkline wrote always names its version
	}
	if format := string(head.Format); format != strconv.Itoa(directoryFormat) {
		return nil, unknownFormat{where, format}
	}
	var value T
	if json.Unmarshal(text, &value) != nil {
		return nil, nil //nolint:nilerr // nor did chunkline write this
	}
	return &value, nil
}
