package mirror

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/fnv"
	"io/fs"
	"os"
	"slices"

	"chunkline/source/internal/model"
)

// A file may reach the sites and then be deleted, or its folder be put back as it was, before any manifest lists it. The
// tree then equals the last manifest, and the sites do not. So a hash of each name is noted before its file is sent. A
// pass asks the journal about those names, and there is a new manifest whatever it finds.

const begunSuffix = ".begun"

func hashOfName(name string) uint64 {
	h := fnv.New64a()
	_, _ = h.Write([]byte(name)) // never fails
	return h.Sum64()
}

// Begin must be called before files are sent.
func (m *Mirror) Begin(files []model.File) error {
	var hashes []byte
	for _, f := range files {
		if f.To == nil && f.Name != model.ManifestName {
			hashes = binary.LittleEndian.AppendUint64(hashes, hashOfName(f.Name))
		}
	}
	if len(hashes) == 0 {
		return nil
	} else if _, err := os.Stat(m.file()); errors.Is(err, fs.ErrNotExist) { // the first manifest is yet to come
		return nil
	}
	file, err := os.OpenFile(m.file()+begunSuffix, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err == nil {
		_, err = file.Write(hashes)
		err = errors.Join(err, file.Sync(), file.Close())
	}
	if err != nil {
		return fmt.Errorf("note the mirror's changed files: %w", err)
	}
	return nil
}

// begun is the hashes of the names that have been sent since the last manifest, in order.
type begun []uint64

func (m *Mirror) readBegun() (hashes begun, _ error) {
	data, err := os.ReadFile(m.file() + begunSuffix)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("read the mirror's changed files: %w", err)
	}
	for ; len(data) >= 8; data = data[8:] {
		hashes = append(hashes, binary.LittleEndian.Uint64(data))
	}
	slices.Sort(hashes)
	return hashes, nil
}

func (b begun) has(name string) bool {
	if len(b) == 0 {
		return false
	}
	_, found := slices.BinarySearch(b, hashOfName(name))
	return found
}

// forgetBegun drops the names that a manifest has taken in, unless more have come since its pass began.
func (m *Mirror) forgetBegun(seen begun) {
	if info, err := os.Stat(m.file() + begunSuffix); err == nil && info.Size()/8 == int64(len(seen)) {
		_ = os.Remove(m.file() + begunSuffix) // else there is one more manifest
	}
}
