package main

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
)

// headerSize is the smallest file: its number and its size.
const headerSize = 16

// content returns the bytes of a path's nth version. They follow from the path
// and their own header, so a reader can tell whether it has all of one version.
func content(path string, n uint64, size int) []byte {
	data := make([]byte, size)
	binary.BigEndian.PutUint64(data, n)
	binary.BigEndian.PutUint64(data[8:], uint64(size))
	random := rand.NewChaCha8(sha256.Sum256(append([]byte(path), data[:headerSize]...)))
	_, _ = random.Read(data[headerSize:]) // it cannot fail
	return data
}

// identify returns which version of path data is the whole of.
func identify(path string, data []byte) (n uint64, err error) {
	if len(data) < headerSize {
		return 0, fmt.Errorf("%s holds only %d bytes", path, len(data))
	}
	n, size := binary.BigEndian.Uint64(data), binary.BigEndian.Uint64(data[8:])
	if size != uint64(len(data)) {
		return 0, fmt.Errorf("%s holds %d bytes of the %d of version %d", path, len(data), size, n)
	}
	if !bytes.Equal(data, content(path, n, len(data))) {
		return 0, fmt.Errorf("%s holds bytes that are not those of version %d", path, n)
	}
	return n, nil
}
