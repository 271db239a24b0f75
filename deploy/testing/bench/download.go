package main

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"

	"github.com/minio/crc64nvme"
	"github.com/minio/minio-go/v7"
)

// download returns the rate at which the faster of s5cmd and rclone fetches a folder's one file to disk.
func (r *round) download(ctx context.Context, title string, from folder) (fastest float64, err error) {
	const bucket = "download"
	f, local := from.files[0], filepath.Join(r.dir, "downloaded")
	if err := r.store.CreateBucket(ctx, bucket); err != nil {
		return 0, err
	}
	if _, err := r.Store.FPutObject(ctx, bucket, f.Path, filepath.Join(from.dir, f.Path), minio.PutObjectOptions{}); err != nil {
		return 0, err
	}
	turn := func(name string, run func(*meter) error) func() error {
		return func() error {
			cost, err := r.trial(ctx, title+": download with "+name, storeOnly, f.Size, run)
			fastest = max(fastest, cost.Rate())
			return errors.Join(err, f.isAt(local), os.Remove(local))
		}
	}
	err = r.alternate(
		turn("s5cmd", func(m *meter) error { return r.runS5cmd(m, s5cmdFar, "s3://"+bucket+"/"+f.Path, local) }),
		turn("rclone", func(m *meter) error {
			return r.runRclone(m, "--multi-thread-streams 16 --multi-thread-chunk-size 8M", "copyto", ":s3:"+bucket+"/"+f.Path, local)
		}))
	return fastest, err
}

func (f *file) isAt(name string) error {
	content, err := os.Open(name)
	if err != nil {
		return err
	}
	defer content.Close()
	crc := crc64nvme.New()
	size, err := io.Copy(crc, content)
	return errors.Join(err, f.compare(size, crc.Sum64()))
}
