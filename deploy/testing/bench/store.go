package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync"

	"github.com/minio/crc64nvme"
	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
	"golang.org/x/sync/errgroup"

	"chunkline/deploy/testing/bench/internal/report"
	"chunkline/deploy/testing/rig"
)

// traffic reads MinIO's own counters, so that no proxy takes processor time from the contestants.
func (r *round) traffic(ctx context.Context) (t report.Traffic, err error) {
	if r.store == nil {
		return t, nil
	}
	_, body, err := rig.Server{URL: r.store.Endpoint}.Get(ctx, "/minio/metrics/v3/api/requests")
	if err != nil {
		return t, err
	}
	for line := range strings.Lines(body) {
		name, rest, _ := strings.Cut(line, "{")
		labels, text, _ := strings.Cut(rest, "}")
		var value float64
		if _, err := fmt.Sscan(text, &value); err != nil {
			continue // a comment
		}
		switch name {
		case "minio_api_requests_total":
			t.Requests += int64(value)
			if strings.Contains(labels, `name="PutObject"`) {
				t.Puts += int64(value)
			} else if strings.Contains(labels, `name="GetObject"`) {
				t.Gets += int64(value)
			}
		case "minio_api_requests_traffic_received_bytes":
			t.Written += int64(value)
		case "minio_api_requests_traffic_sent_bytes":
			t.Read += int64(value)
		}
	}
	if t.Puts == 0 || t.Written == 0 { // the probe at its start wrote an object
		return t, fmt.Errorf("MinIO's counters were not understood:\n%s", body)
	}
	return t, nil
}

// client is one that keeps its connections.
func (r *round) client() (_ *minio.Core, closeIdle func(), _ error) {
	endpoint, err := url.Parse(r.store.Endpoint)
	if err != nil {
		return nil, nil, err
	}
	transport := &http.Transport{MaxIdleConnsPerHost: checkers}
	core, err := minio.NewCore(endpoint.Host, &minio.Options{
		Creds: credentials.NewStaticV4(r.store.AccessKey, r.store.SecretKey, ""), Region: r.store.Region, Transport: transport,
	})
	return core, transport.CloseIdleConnections, err
}

const checkers = 8

// check reads the files back from below a prefix, and compares their lengths and checksums.
func (r *round) check(ctx context.Context, bucket, prefix string, files []*file) error {
	client, closeIdle, err := r.client()
	if err != nil {
		return err
	}
	defer closeIdle()
	buffers := sync.Pool{New: func() any { return new([256 << 10]byte) }}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(checkers)
	for _, f := range files {
		group.Go(func() error {
			body, _, _, err := client.GetObject(ctx, bucket, prefix+f.Path, minio.GetObjectOptions{})
			if err != nil {
				return fmt.Errorf("read %s back: %w", prefix+f.Path, err)
			}
			defer body.Close()
			buffer, crc := buffers.Get().(*[256 << 10]byte), crc64nvme.New()
			defer buffers.Put(buffer)
			size, err := io.CopyBuffer(crc, body, buffer[:])
			if err != nil {
				return fmt.Errorf("read %s back: %w", prefix+f.Path, err)
			}
			return f.compare(size, crc.Sum64())
		})
	}
	return group.Wait()
}
