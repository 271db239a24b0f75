package prefetch

import (
	"bytes"
	"encoding/binary"
	"net"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"chunkline/source/kafka"
)

// firstVersion is the first version of Fetch whose answers have a last stable offset.
const firstVersion = 4

// ClientOptions make a client that would reach the brokers as model does fetch through f.
func (f *Fetcher) ClientOptions(model *kgo.Client) ([]kgo.Opt, error) {
	options, err := kafka.Intercept(model, func(inner net.Conn, address string) net.Conn {
		return &conn{Conn: inner, fetcher: f, address: address}
	}, nil)
	return append(options, kgo.DisableFetchSessions()), err // so that each request names all that is wanted
}

// conn answers a client's Fetch requests if it can, and passes all else to the broker. The client
// writes each request whole, has nothing else in flight on a connection with a fetch, and reads
// only once it has written.
type conn struct {
	net.Conn
	fetcher *Fetcher
	address string

	written atomic.Pointer[fetch]
	answer  bytes.Buffer
}

// fetch is a client's request.
type fetch struct {
	frame       []byte
	request     *kmsg.FetchRequest
	correlation int32
}

// Write leaves the waiting to Read, since the client writes to all of a broker's
// connections in turn, and its commits and heartbeats would wait too.
func (c *conn) Write(frame []byte) (int, error) {
	request, correlation := decodeFetch(frame)
	if request == nil {
		return c.Conn.Write(frame)
	}
	c.written.Store(&fetch{bytes.Clone(frame), request, correlation})
	return len(frame), nil
}

func (c *conn) Read(p []byte) (int, error) {
	if f := c.written.Swap(nil); f != nil {
		if response := c.fetcher.serve(c.address, f.request); response != nil {
			c.answer = *bytes.NewBuffer(encodeResponse(response, f.correlation))
		} else if _, err := c.Conn.Write(f.frame); err != nil {
			return 0, err
		}
	}
	if c.answer.Len() == 0 {
		return c.Conn.Read(p)
	}
	n, err := c.answer.Read(p)
	if c.answer.Len() == 0 {
		c.answer = bytes.Buffer{} // an idle connection keeps no memory
	}
	return n, err
}

// decodeFetch returns nil for any other request.
func decodeFetch(frame []byte) (_ *kmsg.FetchRequest, correlation int32) {
	r := kbin.Reader{Src: frame}
	size, key, version, correlation := r.Int32(), r.Int16(), r.Int16(), r.Int32()
	if int(size) != len(frame)-4 || key != kmsg.Fetch.Int16() || version < firstVersion {
		return nil, 0
	}
	request := kmsg.NewPtrFetchRequest()
	request.Version = version
	r.NullableString() // the client's id
	if request.IsFlexible() {
		kmsg.SkipTags(&r)
	}
	if !r.Ok() || request.ReadFrom(r.Src) != nil {
		return nil, 0
	}
	return request, correlation
}

func encodeResponse(response *kmsg.FetchResponse, correlation int32) []byte {
	size := 1 << 10
	for _, t := range response.Topics {
		for _, p := range t.Partitions {
			size += len(p.RecordBatches) + 1<<9
		}
	}
	frame := kbin.AppendInt32(make([]byte, 4, size), correlation)
	if response.IsFlexible() {
		frame = append(frame, 0) // no tagged fields
	}
	frame = response.AppendTo(frame)
	binary.BigEndian.PutUint32(frame, uint32(len(frame)-4))
	return frame
}
