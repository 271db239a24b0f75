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

	"github.com/pkg/xattr"
)

const (
	stampName   = "user.chunkline"
	stampFormat = 1
)

var errNoAttributes = errors.New("the file system has no extended attributes, in which each file's generation is kept; " +
	"use one that has, such as ext4, XFS, ZFS, CephFS or NFS 4.2")

// fileStamp is how a file names its generation. It is an extended attribute, so it
// arrives in the same rename as the bytes and goes away with them.
type fileStamp struct {
	Format  int       `json:"chunkline"`
	Created time.Time `json:"created"`
	ID      string    `json:"id"`
	CRC     string    `json:"crc64"`
	// Path is a pathKey. A file that someone moves to another path takes its
	// stamp along, and is no generation of that path.
	Path string `json:"path"`
	// Modified is the file's modification time as it was published, in
	// nanoseconds. The stamp outlives a change in place.
	Modified int64 `json:"mtime,string"`
}

// pathKey stands for a path where the path may be too long.
func pathKey(path string) string {
	sum := sha256.Sum256([]byte(path))
	return hex.EncodeToString(sum[:16])
}

func (s fileStamp) write(file *os.File) error {
	s.Format = stampFormat
	text, err := json.Marshal(s)
	if err == nil {
		err = xattr.FSet(file, stampName, text)
	}
	if !xattr.XATTR_SUPPORTED || errors.Is(err, errors.ErrUnsupported) {
		return errNoAttributes
	}
	return err
}

// readStamp returns nil if someone else put the file at path.
func readStamp(file *os.File, path string) (*fileStamp, error) {
	text, err := xattr.FGet(file, stampName)
	if err != nil && !errors.Is(err, xattr.ENOATTR) && !errors.Is(err, errors.ErrUnsupported) {
		return nil, fmt.Errorf("read the file's generation: %w", err)
	}
	// The version is read alone, since another version's fields may be of other types.
	var head struct {
		Format json.RawMessage `json:"chunkline"`
	}
	if json.Unmarshal(text, &head) != nil || head.Format == nil {
		return nil, nil //nolint:nilerr // what chunkline wrote always names its version
	}
	if format := string(head.Format); format != strconv.Itoa(stampFormat) {
		return nil, unknownFormat{"the file's attribute " + stampName, format}
	}
	var s fileStamp
	if json.Unmarshal(text, &s) == nil && s.ID != "" && s.Path == pathKey(path) {
		return &s, nil
	}
	return nil, nil
}
