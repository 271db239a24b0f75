// Package match finds what a file has in common with a base that is no longer at hand. A Signer makes the base's
// signature as it is sent (signature.go), and a Matcher looks for its blocks at any offset of the next file, as rsync
// does (match.go). A Sketch tells which of many bases is worth trying (sketch.go). The package does no I/O.
//
// A block's sum is its CRC-64. Processors have instructions for that, it can be rolled, and the sums of two blocks give
// the sum of both, so blocks can grow while a stream does. A CRC can be forged, so a match is only a guess, which the
// SHA-256 sums in a recipe put to the test.
package match

import (
	"encoding/binary"

	"github.com/minio/crc64nvme"

	"chunkline/source/chunk"
)

const (
	minBlock = 1 << 10
	sumSize  = 8
	// blockCost is the memory that a block takes: its sum in two signatures, its place in the index, and the journal's copies.
	blockCost = 64
)

// Signature is the sums of a file's blocks, of which the last may be short.
type Signature struct {
	Block, Size int64
	Sums        []byte // little-endian, end to end
}

func (s *Signature) sum(block int64) uint64 {
	return binary.LittleEndian.Uint64(s.Sums[block*sumSize:])
}

// Usable reports whether the signature is whole, and whether a Signer with this much memory could have made it.
func (s *Signature) Usable(memory int64) bool {
	return s.Block >= minBlock && s.Size > 0 && s.Size <= chunk.MaxFileSize && s.Block <= max(minBlock, s.Size) &&
		int64(len(s.Sums)) == (s.Size+s.Block-1)/s.Block*sumSize && s.Size/s.Block < maxBlocks(s.Block, memory)
}

// maxBlocks returns the number of blocks at which their size doubles. That keeps it near the square root of the file's
// size, unless memory is short. Even then it stops where the blocks' buffers would take more than their sums.
func maxBlocks(block, memory int64) int64 { return min(4*block, max(memory/blockCost, block/8)) &^ 1 }

// Signer makes the signature of what is written to it.
type Signer struct {
	memory  int64
	sig     Signature
	partial uint64 // the sum of the bytes after the last whole block
}

// NewSigner returns a signer for about size bytes, which may be chunk.UnknownSize. memory is the budget for the signer
// and a Matcher together.
func NewSigner(size, memory int64) *Signer {
	block := int64(minBlock)
	for size/block >= maxBlocks(block, memory) {
		block *= 2
	}
	return &Signer{memory: memory, sig: Signature{Block: block, Sums: make([]byte, 0, (size/block+1)*sumSize)}}
}

// Add takes the file's next bytes.
func (s *Signer) Add(data []byte) {
	for sig := &s.sig; len(data) > 0; {
		n := min(int64(len(data)), sig.Block-sig.Size%sig.Block)
		s.partial, data = crc64nvme.Update(s.partial, data[:n]), data[n:]
		if sig.Size += n; sig.Size%sig.Block != 0 {
			return
		}
		sig.Sums, s.partial = binary.LittleEndian.AppendUint64(sig.Sums, s.partial), 0
		if sig.Size/sig.Block == maxBlocks(sig.Block, s.memory) {
			s.doubleBlocks()
		}
	}
}

func (s *Signer) doubleBlocks() {
	sig := &s.sig
	pairs := sig.Size / sig.Block / 2
	var pair chunk.Sum
	for i := range pairs {
		pair.CRC = sig.sum(2 * i)
		pair.Add(sig.sum(2*i+1), sig.Block)
		binary.LittleEndian.PutUint64(sig.Sums[i*sumSize:], pair.CRC)
	}
	sig.Block, sig.Sums = 2*sig.Block, sig.Sums[:pairs*sumSize]
}

// Signature ends the file.
func (s *Signer) Signature() Signature {
	sig := s.sig
	if sig.Size%sig.Block != 0 {
		sig.Sums = binary.LittleEndian.AppendUint64(sig.Sums, s.partial)
	}
	return sig
}
