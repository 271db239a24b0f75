package embedded

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/minio/minio-go/v7/pkg/s3utils"
	"github.com/versity/versitygw/auth"
	"github.com/versity/versitygw/backend/meta"
	"github.com/versity/versitygw/backend/posix"
	"github.com/versity/versitygw/s3err"
)

// Folders of an S3 server's directory.
const (
	bucketsFolder = "buckets"
	sidecarFolder = "sidecar"
)

// openBackend lays out the server's directory and makes its buckets folder the working directory.
func openBackend(cfg S3Config) (*posix.Posix, error) {
	dir, err := filepath.Abs(cfg.Dir)
	if err != nil {
		return nil, err
	}
	root := filepath.Join(dir, bucketsFolder)
	if err := os.MkdirAll(root, 0o755); err != nil {
		return nil, err
	}
	dataDirs := []string{root}
	for _, bucket := range cfg.Buckets {
		if err := placeBucket(root, bucket); err != nil {
			return nil, fmt.Errorf("bucket %q: %w", bucket.Name, err)
		}
		dataDirs = append(dataDirs, filepath.Join(root, bucket.Name))
	}
	metadata, err := openMetadata(filepath.Join(dir, sidecarFolder), dataDirs)
	if err != nil {
		return nil, err
	}
	// A bucket without an owner works, but answers a request to create it with an internal error.
	acl, err := json.Marshal(auth.ACL{Owner: cfg.AccessKey})
	if err != nil {
		return nil, err
	}
	// SideCarDir stays unset: all it does is check the path and print it on standard output.
	store, err := posix.New(root, metadata, posix.PosixOpts{BucketLinks: true, CopyObjectThreshold: maxCopy})
	if err != nil {
		return nil, err
	}
	for _, bucket := range cfg.Buckets {
		if err := store.PutBucketAcl(context.Background(), bucket.Name, acl); err != nil {
			store.Shutdown()
			return nil, fmt.Errorf("set owner of bucket %q: %w", bucket.Name, err)
		}
	}
	return store, nil
}

// placeBucket makes the bucket's entry in root: a directory, or a link to the one that was chosen.
func placeBucket(root string, bucket Bucket) error {
	if err := s3utils.CheckValidBucketNameStrict(bucket.Name); err != nil {
		return err
	}
	entry := filepath.Join(root, bucket.Name)
	if bucket.Dir == "" {
		return os.MkdirAll(entry, 0o755)
	}
	target, err := filepath.Abs(bucket.Dir)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(target, 0o755); err != nil {
		return err
	}
	// The link is made afresh because the directories may have moved since the last start.
	// An ordinary bucket of this name that holds anything makes Remove fail, and so is kept.
	if err := os.Remove(entry); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return os.Symlink(target, entry)
}

// openMetadata keeps objects' metadata in extended attributes where all dataDirs have them, and
// otherwise in the sidecar folder. Once that exists it stays in use, so that no metadata is lost.
func openMetadata(sidecar string, dataDirs []string) (meta.MetadataStorer, error) {
	lacksAttributes := func(dir string) bool { return meta.XattrMeta{}.Test(dir) != nil }
	_, err := os.Stat(sidecar)
	if errors.Is(err, fs.ErrNotExist) && !slices.ContainsFunc(dataDirs, lacksAttributes) {
		return attributes{}, nil
	}
	if err := os.MkdirAll(sidecar, 0o755); err != nil {
		return nil, err
	}
	return meta.NewSideCar(sidecar)
}

// attributes keeps metadata in extended attributes.
type attributes struct{ meta.XattrMeta }

// partIndex is the attribute in which the gateway lists the parts of a completed upload.
const partIndex = "mp-metadata"

// StoreAttribute leaves out an index of parts that does not fit: ext4 has 4 KiB for all of a file's
// attributes, and the upload would never complete. The object then cannot be read by part number.
func (a attributes) StoreAttribute(file *os.File, bucket, object, name string, value []byte) error {
	err := a.XattrMeta.StoreAttribute(file, bucket, object, name, value)
	if name == partIndex && errors.Is(err, s3err.GetAPIError(s3err.ErrNoSpaceLeftOnDevice)) {
		return nil
	}
	return err
}
