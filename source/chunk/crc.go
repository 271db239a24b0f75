package chunk

import (
	"fmt"

	"github.com/minio/crc64nvme"
)

// Checksum returns the CRC-64/NVME of data.
func Checksum(data []byte) uint64 { return crc64nvme.Checksum(data) }

// FormatCRC writes a CRC as the format does: 16 hex digits.
func FormatCRC(crc uint64) string { return fmt.Sprintf("%016x", crc) }

// Sum is the CRC-64/NVME of consecutive pieces, worked out from their CRCs
// and lengths without their bytes. The zero value is the sum of nothing.
type Sum struct {
	CRC  uint64
	Size int64

	// shift is x^(8*shiftSize). Chunks are of one size, so it is reused.
	shift     uint64
	shiftSize int64
}

// Add appends a piece of size bytes that has the given CRC.
func (s *Sum) Add(crc uint64, size int64) {
	if s.CRC == 0 { // nothing to shift, as for a file's first chunk
		s.CRC, s.Size = crc, s.Size+size
		return
	}
	if s.shift == 0 || s.shiftSize != size {
		s.shift, s.shiftSize = power(size), size
	}
	s.CRC = multiply(s.CRC, s.shift) ^ crc
	s.Size += size
}

// Polynomials over GF(2) are held reflected, as the CRC holds them: the top
// bit is the coefficient of x^0.
const (
	polynomial = 0x9a6c9329ac4bc9b5
	one        = uint64(1) << 63
)

// multiply returns a*b modulo the CRC's polynomial.
func multiply(a, b uint64) uint64 {
	var product uint64
	for ; a != 0; a <<= 1 {
		product ^= b & -(a >> 63)
		b = b>>1 ^ polynomial&-(b&1)
	}
	return product
}

// power returns x^(8*n): what n more bytes multiply a CRC by.
func power(n int64) uint64 {
	result, square := one, one>>8
	for ; n > 0; n >>= 1 {
		if n&1 != 0 {
			result = multiply(result, square)
		}
		square = multiply(square, square)
	}
	return result
}
