package prefetch

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"net"
	"sync"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// firstVersion is the first version of Fetch whose answers have a last stable offset.
const firstVersion = 4

type dialFunc = func(ctx context.Context, network, address string) (net.Conn, error)

// ClientOptions make a client that would reach the brokers as model does fetch through f.
func (f *Fetcher) ClientOptions(model *kgo.Client) ([]kgo.Opt, error) {
	dial, ok := model.OptValue(kgo.Dialer).(dialFunc)
	if !ok {
		return nil, errors.New("the Kafka client does not tell how it connects")
	}
	return []kgo.Opt{
		kgo.DisableFetchSessions(), // so that each request names all that is wanted
		kgo.DialTLSConfig(nil),     // dial has it already
		kgo.Dialer(func(ctx context.Context, network, address string) (net.Conn, error) {
			inner, err := dial(ctx, network, address)
			if err != nil {
				return nil, err
			}
			return &conn{Conn: inner, fetcher: f, address: address}, nil
		}),
	}, nil
}

// conn answers a client's Fetch requests if it can, and passes all else to the broker. The client
// writes each request whole, and has nothing else in flight on a connection with a fetch.
type conn struct {
	net.Conn
	fetcher *Fetcher
	address string

	mu     sync.Mutex
	answer *bytes.Reader // nil once it has been read
}

func (c *conn) Write(frame []byte) (int, error) {
	request, correlation := decodeFetch(frame)
	if request == nil {
		return c.Conn.Write(frame)
	}
	response := c.fetcher.serve(c.address, request)
	if response == nil {
		return c.Conn.Write(frame)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.answer = bytes.NewReader(encodeResponse(response, correlation))
	return len(frame), nil
}

func (c *conn) Read(p []byte) (int, error) {
	c.mu.Lock()
	answer := c.answer
	if answer != nil && answer.Len() <= len(p) {
		c.answer = nil
	}
	c.mu.Unlock()
	if answer == nil {
		return c.Conn.Read(p)
	}
	return answer.Read(p)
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
