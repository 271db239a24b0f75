package s3

import (
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/minio/minio-go/v7/pkg/credentials"

	"chunkline/source/chunk"
	"chunkline/storage"
)

// Signing a URL makes no request, since the region is given.
func TestEndpointIsDualStackOnlyIfItIsNamedSo(t *testing.T) {
	for endpoint, want := range map[string]string{
		"":                                   "files.s3.eu-west-1.amazonaws.com",
		"https://s3.eu-west-1.amazonaws.com": "files.s3.eu-west-1.amazonaws.com",
		"https://bucket.vpce-1a2b-3c4d.s3.eu-west-1.vpce.amazonaws.com": "files.bucket.vpce-1a2b-3c4d.s3.eu-west-1.vpce.amazonaws.com",
		"https://s3.dualstack.eu-west-1.amazonaws.com":                  "files.s3.dualstack.eu-west-1.amazonaws.com",
	} {
		s, err := Open("s3://files", Config{Endpoint: endpoint, Region: "eu-west-1", Credentials: credentials.NewStaticV4("a", "b", "")})
		if err != nil {
			t.Fatal(err)
		}
		if target, err := s.core.Presign(t.Context(), http.MethodPut, "files", "a", time.Minute, nil); err != nil || target.Host != want {
			t.Errorf("%q leads to %v (%v), want %s", endpoint, target, err, want)
		}
	}
}

type rewindable struct{ *strings.Reader }

func (r rewindable) Rewind() { _, _ = r.Seek(0, io.SeekStart) } // it cannot fail

func TestContentIsSentWholeAfterItsMD5IsComputed(t *testing.T) {
	data := []byte(strings.Repeat("x", 100_000))
	write := func(r io.Reader, crc uint64) error {
		return checksums{}.write(opPart, storage.Content{Reader: r, Size: int64(len(data)), CRC: crc}, func(p payload) error {
			body := p.open()
			if _, rewinds := r.(rewindable); rewinds && body != r {
				t.Error("a stream that can be rewound was copied")
			}
			if sent, err := io.ReadAll(body); err != nil || string(sent) != string(data) {
				t.Errorf("%d bytes are sent (%v)", len(sent), err)
			}
			return nil
		})
	}
	crc := chunk.Checksum(data)
	for _, r := range []io.Reader{&net.Buffers{data[:9], data[9:]}, rewindable{strings.NewReader(string(data))}, strings.NewReader(string(data))} {
		if err := write(r, crc); err != nil {
			t.Errorf("from a %T: %v", r, err)
		}
	}
	if err := write(&net.Buffers{data}, crc+1); storage.KindOf(err) != storage.Unavailable {
		t.Errorf("bytes that do not match their CRC: %v", err)
	}
}
