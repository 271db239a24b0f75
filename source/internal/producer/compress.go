package producer

import (
	"bytes"
	"fmt"

	"github.com/klauspost/compress"
	"github.com/klauspost/compress/zstd"
	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	samples    = 16
	sampleSize = 256
	// maxEntropy is the most bits a byte at which data is compressed. A sample of
	// compressed or encrypted data has about 7.95.
	maxEntropy = 7.3
)

// Compression returns the compressor for auto, none, lz4 or zstd.
//
// Batches are sized before they are compressed, and the client sends one as it
// is unless that made it smaller, so the topic's limit holds under each.
func Compression(name string) (kgo.Compressor, error) {
	switch name {
	case "none":
		return uncompressed{}, nil
	case "lz4":
		return kgo.DefaultCompressor(kgo.Lz4Compression())
	case "zstd":
		return kgo.DefaultCompressor(kgo.ZstdCompression())
	case "auto":
		// LZ4 is for brokers older than 2.1.
		codec, err := kgo.DefaultCompressor(kgo.ZstdCompression().WithLevel(int(zstd.SpeedFastest)), kgo.Lz4Compression())
		return selective{codec}, err
	}
	return nil, fmt.Errorf("%q is not auto, none, lz4 or zstd", name)
}

type uncompressed struct{}

func (uncompressed) Compress(_ *bytes.Buffer, src []byte, _ ...kgo.CompressFlag) ([]byte, kgo.CompressionCodecType) {
	return src, kgo.CodecNone
}

// selective compresses the batches that look as if they would shrink.
type selective struct{ codec kgo.Compressor }

func (s selective) Compress(dst *bytes.Buffer, src []byte, flags ...kgo.CompressFlag) ([]byte, kgo.CompressionCodecType) {
	if !compressible(src) {
		return src, kgo.CodecNone
	}
	return s.codec.Compress(dst, src, flags...)
}

// compressesChunk reports whether to compress a chunk that is to be encrypted, which is always done with zstd. A
// small one is simply tried, since it can no longer be compressed together with the rest of its batch.
func compressesChunk(setting string, value []byte) bool {
	if setting == "auto" {
		return len(value) < samples*sampleSize || compressible(value)
	}
	return setting != "none"
}

// compressible judges by 4 KiB from all over data. Less than that is not worth
// a codec's start.
func compressible(data []byte) bool {
	var sample [samples * sampleSize]byte
	if len(data) < len(sample) {
		return false
	}
	stride := len(data) / samples
	for i := range samples {
		// The ends of the strides, since a batch begins with text.
		copy(sample[i*sampleSize:], data[(i+1)*stride-sampleSize:(i+1)*stride])
	}
	return float64(compress.ShannonEntropyBits(sample[:])) < maxEntropy*float64(len(sample))
}
