package chunk

// MaxStripes is the most stripes a file can have, since each becomes one part
// of a multipart upload.
const MaxStripes = 10_000

const (
	defaultStripe = 16 << 20
	minPart       = 5 << 20
	maxPart       = 5 << 30
)

// StripeLength returns the number of chunks per stripe for a file of size
// bytes, which may be UnknownSize. That is hint if it makes legal S3 parts;
// otherwise stripes are about 16 MiB, or as much more as the file needs.
func StripeLength(chunkSize, size, hint int64) int64 {
	least := divideUp(max(minPart, divideUp(size, MaxStripes)), chunkSize)
	if hint >= least && hint <= maxPart/chunkSize {
		return hint
	}
	return max(least, (defaultStripe+chunkSize/2)/chunkSize)
}

func divideUp(a, b int64) int64 { return (a + b - 1) / b }
