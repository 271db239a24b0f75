package envelope

import (
	"fmt"
	"runtime"
	"strconv"
	"sync"

	"github.com/klauspost/compress/zstd"

	"chunkline/source/chunk"
)

const (
	codecNone = "none"
	codecZstd = "zstd"

	// Each encoder keeps a window of its own, so both are bounded.
	zstdWindow = 1 << 20
	maxCodecs  = 4
	// inflateSlack lets the decoder use its fast copies, which write a little past their end.
	inflateSlack = 32
)

var (
	encoder = sync.OnceValue(func() *zstd.Encoder {
		return must(zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithWindowSize(zstdWindow),
			zstd.WithEncoderCRC(false), zstd.WithEncoderConcurrency(min(runtime.GOMAXPROCS(0), maxCodecs))))
	})
	decoder = sync.OnceValue(func() *zstd.Decoder {
		return must(zstd.NewReader(nil, zstd.WithDecodeAllCapLimit(true), zstd.WithDecoderMaxMemory(chunk.MaxChunkSize),
			zstd.WithDecoderConcurrency(0)))
	})
	// scratches hold a chunk between its compression and its encryption.
	scratches = sync.Pool{New: func() any { return new([]byte) }}
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(fmt.Sprintf("envelope: fixed settings were refused: %v", err))
	}
	return value
}

// PlaintextSize returns the size of the buffer that Decrypt allocates for a record. It is 0 if the record is
// decrypted in place, and never much above chunk.MaxChunkSize, whatever the headers claim.
func PlaintextSize(headers []chunk.Header, _ []byte) int64 {
	if codec, _ := find(headers, headerCodec); string(codec) != codecZstd || !Encrypted(headers) {
		return 0
	}
	return chunkLimit(headers) + inflateSlack
}

// chunkLimit returns the most bytes that the headers allow their chunk or recipe, or 0 if they give no valid chunk size.
func chunkLimit(headers []chunk.Header) int64 {
	limit, ok := findNumber(headers, headerChunkSize, chunk.MaxChunkSize)
	if !ok || limit == 0 {
		return 0
	}
	if isRecipe(headers) {
		return chunk.MaxRecipe(limit)
	}
	size, sized := findNumber(headers, headerSize, chunk.MaxFileSize)
	index, indexed := findNumber(headers, headerIndex, chunk.MaxFileSize/limit)
	if sized && indexed {
		return max(0, min(limit, size-index*limit))
	}
	return limit
}

func findNumber(headers []chunk.Header, name string, most int64) (int64, bool) {
	text, _ := find(headers, name)
	n, err := strconv.ParseInt(string(text), 10, 64)
	return n, err == nil && n >= 0 && n <= most
}

// inflate decompresses a payload, and stops once that gives more than limit bytes.
func inflate(payload []byte, limit int64) ([]byte, error) {
	value, err := decoder().DecodeAll(payload, make([]byte, 0, limit+inflateSlack))
	if err != nil || int64(len(value)) > limit {
		// The decoder's own error can quote the plaintext.
		return nil, fmt.Errorf("the decrypted value is not zstd data of at most %d bytes, as %s and %s allow", limit, headerChunkSize, headerSize)
	}
	return value, nil
}
