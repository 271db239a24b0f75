package kafka

import (
	"github.com/twmb/franz-go/pkg/kgo"

	"chunkline/source/chunk"
)

// HeadersOf returns a record's headers as the formats take them.
func HeadersOf(r *kgo.Record) []chunk.Header {
	headers := make([]chunk.Header, len(r.Headers))
	for i, h := range r.Headers {
		headers[i] = chunk.Header(h)
	}
	return headers
}

// AddHeaders appends headers of the formats to a record's.
func AddHeaders(r *kgo.Record, headers []chunk.Header) {
	for _, h := range headers {
		r.Headers = append(r.Headers, kgo.RecordHeader(h))
	}
}
