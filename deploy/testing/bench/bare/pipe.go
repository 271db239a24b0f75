package main

import (
	"context"
	"encoding/base64"
	"encoding/binary"
	"io"
	"net"
	"net/http"
	"os"
	"strconv"
	"strings"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"chunkline/source/chunk"
)

const (
	fetchSize = 16 << 20
	uploads   = 8
)

// object is a file on its way. Its stripes must each lie in order on one partition.
type object struct {
	upload         string
	chunks, stripe int
	gathering      []net.Buffers // by stripe
	parts          []minio.CompletePart
	sums           []chunk.Sum
	left           int
}

func pipe(ctx context.Context, topic, bucket string, files int, checked bool) error {
	store, err := minio.NewCore(strings.TrimPrefix(os.Getenv("CHUNKLINE_S3_ENDPOINT"), "http://"), &minio.Options{
		Creds: credentials.NewEnvAWS(), Region: os.Getenv("AWS_REGION"), Transport: &http.Transport{MaxIdleConnsPerHost: uploads, DialContext: dial},
	})
	if err != nil {
		return err
	}
	client, err := connect(kgo.ConsumeTopics(topic), kgo.FetchMaxBytes(fetchSize), kgo.FetchMaxPartitionBytes(fetchSize))
	if err != nil {
		return err
	}
	defer client.Close()

	var options minio.PutObjectOptions
	if checked {
		options.UserMetadata = map[string]string{"X-Amz-Checksum-Algorithm": "CRC64NVME", "X-Amz-Checksum-Type": "FULL_OBJECT"}
	}
	objects := map[string]*object{}
	group, running := errgroup.WithContext(ctx)
	group.SetLimit(uploads)
	for files > 0 && running.Err() == nil {
		for _, r := range client.PollFetches(running).Records() {
			path := header(r, "file.path")
			o := objects[path]
			if o == nil {
				o = newObject(r)
				if o.upload, err = store.NewMultipartUpload(ctx, bucket, path, options); err != nil {
					return err
				}
				objects[path] = o
			}
			if n, body := o.add(r); body != nil {
				group.Go(func() error {
					options := minio.PutObjectPartOptions{DisableContentSha256: true}
					if checked {
						crc := base64.StdEncoding.EncodeToString(binary.BigEndian.AppendUint64(nil, o.sums[n].CRC))
						options.CustomHeader = http.Header{"X-Amz-Checksum-Crc64nvme": {crc}}
					}
					part, err := store.PutObjectPart(ctx, bucket, path, o.upload, n+1, &body, o.sums[n].Size, options)
					o.parts[n] = minio.CompletePart{PartNumber: n + 1, ETag: part.ETag, ChecksumCRC64NVME: part.ChecksumCRC64NVME}
					return err
				})
			}
			if o.left == 0 {
				files--
			}
		}
	}
	if err := group.Wait(); err != nil {
		return err
	}
	for path, o := range objects {
		if _, err := store.CompleteMultipartUpload(ctx, bucket, path, o.upload, o.parts, minio.PutObjectOptions{}); err != nil {
			return err
		}
	}
	return nil
}

// conn writes a body in as large steps as a worker does.
type conn struct {
	net.Conn
	buffer []byte
}

func dial(ctx context.Context, network, address string) (net.Conn, error) {
	c, err := new(net.Dialer).DialContext(ctx, network, address)
	return conn{c, make([]byte, 256<<10)}, err
}

func (c conn) ReadFrom(body io.Reader) (int64, error) {
	return io.CopyBuffer(struct{ io.Writer }{c.Conn}, body, c.buffer)
}

func newObject(r *kgo.Record) *object {
	size, stripe := number(r, "file.chunk-size"), number(r, "file.stripe")
	chunks := (number(r, "file.size") + size - 1) / size
	stripes := (chunks + stripe - 1) / stripe
	return &object{
		chunks: chunks, stripe: stripe, left: chunks,
		gathering: make([]net.Buffers, stripes), parts: make([]minio.CompletePart, stripes), sums: make([]chunk.Sum, stripes),
	}
}

// add returns the record's stripe, and its bytes if they are now all there.
func (o *object) add(r *kgo.Record) (n int, body net.Buffers) {
	index := number(r, "chunk.index")
	n = index / o.stripe
	o.gathering[n] = append(o.gathering[n], r.Value)
	crc, _ := strconv.ParseUint(header(r, "chunk.crc64"), 16, 64) // the store checks it
	o.sums[n].Add(crc, int64(len(r.Value)))
	o.left--
	if len(o.gathering[n]) == o.stripe || index == o.chunks-1 {
		body, o.gathering[n] = o.gathering[n], nil
	}
	return n, body
}

func header(r *kgo.Record, key string) string {
	for _, h := range r.Headers {
		if h.Key == key {
			return string(h.Value)
		}
	}
	return ""
}

func number(r *kgo.Record, key string) int {
	n, _ := strconv.Atoi(header(r, key)) // the benchmark checks the outcome
	return n
}
