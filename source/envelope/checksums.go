package envelope

import (
	"crypto/sha256"
	"encoding/binary"
	"errors"

	"chunkline/source/chunk"
)

// The plaintext of a record is its payload, its checksums, and one byte that gives the length of the checksums. They
// come last so that the payload can be encrypted and decrypted where it lies.
const (
	crcSize      = 8
	maxChecksums = 2*crcSize + sha256.Size
)

func isChecksum(name string) bool {
	return name == headerCRC || name == headerFileCRC || name == headerSHA256
}

func appendChecksums(payload []byte, r *chunk.Record) []byte {
	b := binary.BigEndian.AppendUint64(payload, r.CRC)
	if r.Last {
		b = append(binary.BigEndian.AppendUint64(b, r.FileCRC), r.SHA256...)
	}
	return append(b, byte(len(b)-len(payload)))
}

// cutChecksums returns a plaintext's payload, and its checksums as the headers of a plain record.
func cutChecksums(plaintext []byte) (payload []byte, headers []chunk.Header, err error) {
	end, length := len(plaintext)-1, 0
	if end >= 0 {
		length = int(plaintext[end])
	}
	if length > end || length != crcSize && length != 2*crcSize && length != maxChecksums {
		return nil, nil, errors.New("the decrypted value does not end with its checksums")
	}
	payload, sums := plaintext[:end-length], plaintext[end-length:end]
	headers = append(headers, hexHeader(headerCRC, sums[:crcSize]))
	if length > crcSize {
		headers = append(headers, hexHeader(headerFileCRC, sums[crcSize:2*crcSize]))
	}
	if length > 2*crcSize {
		headers = append(headers, hexHeader(headerSHA256, sums[2*crcSize:]))
	}
	return payload, headers, nil
}
