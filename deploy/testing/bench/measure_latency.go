package main

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"net/http"
	"syscall"
	"time"

	"github.com/minio/minio-go/v7"

	"chunkline/deploy/testing/bench/internal/report"
	"chunkline/deploy/testing/rig"
	"chunkline/source/chunk"
)

// 64 MiB and 4 GiB, to the nearest whole stripe, so that the last one is full.
const smallStripes, largeStripes = 4, 257

// measureLatency times the end of a file.
func measureLatency(ctx context.Context, s *site) error {
	return s.rounds(ctx, defaultPartitions, func(ctx context.Context, r *round) error {
		if _, err := r.AddWorker(); err != nil {
			return err
		}
		if err := r.AwaitWorkers(ctx, 1); err != nil {
			return err
		}
		var stripe, complete, small, large time.Duration
		err := r.alternate(func() (err error) {
			stripe, _, err = r.upload(ctx, 16, stripeSize, false)
			return err
		}, func() (err error) {
			_, complete, err = r.upload(ctx, largeStripes, 5*mib, true)
			return err
		}, func() (err error) {
			small, err = r.lastStripe(ctx, smallStripes)
			return err
		}, func() (err error) {
			large, err = r.lastStripe(ctx, largeStripes)
			return err
		})
		milliseconds := func(what string, d time.Duration) {
			s.sheet.Read(report.Target{What: what, Unit: " ms"}, d.Seconds()*1000)
		}
		milliseconds("One stripe's upload", stripe)
		milliseconds("The store's own time to complete 257 parts and check their CRCs", complete)
		milliseconds("Last chunk acknowledged to object visible, 64 MiB", small)
		milliseconds("The same, 4 GiB", large)
		s.sheet.Read(ratio("That of 64 MiB, against one stripe's upload", report.AtMost, 3), small.Seconds()/stripe.Seconds())
		s.sheet.Read(ratio("That of 4 GiB, against one stripe's upload", report.AtMost, 3), large.Seconds()/stripe.Seconds())
		s.sheet.Read(ratio("The longer of the two, against the shorter", report.AtMost, 2), max(small, large).Seconds()/min(small, large).Seconds())
		return err
	})
}

// upload times the store alone: the mean of parts from memory, and the completion.
// If it is checked, the store gets the CRCs that a worker would give it.
func (r *round) upload(ctx context.Context, parts int, size int64, checked bool) (each, complete time.Duration, err error) {
	const key = "bare"
	client, closeIdle, err := r.client()
	if err != nil {
		return 0, 0, err
	}
	defer closeIdle()
	data := make([]byte, size)
	rand.Read(data)
	var create, finish minio.PutObjectOptions
	put := minio.PutObjectPartOptions{DisableContentSha256: true}
	if checked {
		var sum chunk.Sum
		crc := chunk.Checksum(data)
		for range parts {
			sum.Add(crc, size)
		}
		const header = "X-Amz-Checksum-Crc64nvme"
		encode := func(crc uint64) string {
			return base64.StdEncoding.EncodeToString(binary.BigEndian.AppendUint64(nil, crc))
		}
		create.UserMetadata = map[string]string{"X-Amz-Checksum-Algorithm": "CRC64NVME", "X-Amz-Checksum-Type": "FULL_OBJECT"}
		put.CustomHeader = http.Header{header: {encode(crc)}}
		finish.UserMetadata = map[string]string{header: encode(sum.CRC), "X-Amz-Checksum-Type": "FULL_OBJECT"}
	}
	upload, err := client.NewMultipartUpload(ctx, r.Bucket, key, create)
	if err != nil {
		return 0, 0, err
	}
	var uploaded []minio.CompletePart
	syscall.Sync()
	began := time.Now()
	for n := 1; n <= parts; n++ {
		part, err := client.PutObjectPart(ctx, r.Bucket, key, upload, n, bytes.NewReader(data), size, put)
		if err != nil {
			return 0, 0, err
		}
		uploaded = append(uploaded, minio.CompletePart{PartNumber: n, ETag: part.ETag, ChecksumCRC64NVME: part.ChecksumCRC64NVME})
	}
	each, began = time.Since(began)/time.Duration(parts), time.Now()
	_, err = client.CompleteMultipartUpload(ctx, r.Bucket, key, upload, uploaded, finish)
	return each, time.Since(began), err
}

// lastStripe lets the worker catch up with all of a file but its last stripe, and sends that.
func (r *round) lastStripe(ctx context.Context, stripes int64) (time.Duration, error) {
	feeder, err := r.newFeeder(defaultPartitions)
	if err != nil {
		return 0, err
	}
	defer feeder.close()
	client, closeIdle, err := r.client()
	if err != nil {
		return 0, err
	}
	defer closeIdle()
	files := newFiles(1, stripes*stripeSize, chunkSize)
	send := func(stripes int64) error {
		for range stripes * stripeChunks {
			feeder.send(ctx, files[0], 0)
		}
		return feeder.flush()
	}
	if err := errors.Join(send(stripes-1), r.AwaitCaughtUp(ctx)); err != nil {
		return 0, err
	}
	syscall.Sync()
	if err := send(1); err != nil {
		return 0, err
	}

	acknowledged := time.Now()
	for {
		if _, err := client.StatObject(ctx, r.Bucket, files[0].Path, minio.StatObjectOptions{}); !rig.Absent(err) {
			return time.Since(acknowledged), errors.Join(err, r.check(ctx, r.Bucket, "", files))
		}
		time.Sleep(3 * time.Millisecond)
	}
}
