package storage

import (
	"bytes"
	"io"
)

// SmallFile is the size below which a file is written without asking for room first.
const SmallFile = 1 << 20

// HoleSize is the shortest run of zeros that a store on a disk leaves as a hole.
const HoleSize = 32 << 10

var zeros [HoleSize]byte

// AllZeros reports whether a block of at most HoleSize bytes has only zeros.
func AllZeros(block []byte) bool { return bytes.Equal(block, zeros[:len(block)]) }

// DataSize estimates the space that bytes take on a disk, where long runs of zeros take none.
func DataSize(r io.Reader) (size int64) {
	block := make([]byte, HoleSize)
	for {
		n, err := io.ReadFull(r, block)
		if !AllZeros(block[:n]) {
			size += int64(n)
		}
		if err != nil {
			return size
		}
	}
}
