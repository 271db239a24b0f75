package s3

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/minio/minio-go/v7"

	"chunkline/source/chunk"
	"chunkline/storage"
)

const (
	headerClass      = "X-Amz-Storage-Class"
	headerEncryption = "X-Amz-Server-Side-Encryption"
	headerKMSKey     = headerEncryption + "-Aws-Kms-Key-Id"
)

// ObjectOptions say how the store is to keep what is written. What is left
// empty is up to the bucket.
type ObjectOptions struct {
	// StorageClass is for published objects. Segments are too short-lived for one.
	StorageClass string
	// Encryption is AES256, aws:kms or aws:kms:dsse, for segments too.
	Encryption string
	KMSKey     string
}

// Check says why the options cannot be sent, or returns nil.
func (o ObjectOptions) Check() error {
	unprintable := func(r rune) bool { return r <= ' ' || r > '~' }
	switch {
	case strings.ContainsFunc(o.StorageClass, unprintable):
		return fmt.Errorf("the storage class %q is not one word, such as STANDARD_IA", o.StorageClass)
	case !slices.Contains([]string{"", "AES256", "aws:kms", "aws:kms:dsse"}, o.Encryption):
		return fmt.Errorf("the encryption %q is none of AES256, aws:kms and aws:kms:dsse", o.Encryption)
	case strings.ContainsFunc(o.KMSKey, unprintable):
		return fmt.Errorf("the KMS key %q is not a key's id, alias or ARN", o.KMSKey)
	case o.KMSKey != "" && !strings.HasPrefix(o.Encryption, "aws:kms"):
		return errors.New("a KMS key goes only with the encryption aws:kms or aws:kms:dsse")
	}
	return nil
}

// encrypt adds what every object is created with.
func (o ObjectOptions) encrypt(h http.Header) http.Header {
	if o.Encryption != "" {
		h.Set(headerEncryption, o.Encryption)
	}
	if o.KMSKey != "" {
		h.Set(headerKMSKey, o.KMSKey)
	}
	return h
}

// publish adds what a published object is created with.
func (o ObjectOptions) publish(h http.Header) http.Header {
	if o.StorageClass != "" {
		h.Set(headerClass, o.StorageClass)
	}
	return o.encrypt(h)
}

// asMetadata returns headers in the one form in which minio-go's Core calls
// pass all of them on.
func asMetadata(h http.Header) map[string]string {
	metadata := make(map[string]string, len(h))
	for name, values := range h {
		metadata[name] = values[0]
	}
	return metadata
}

var errOptions = errors.New("the store does not take the storage class or the encryption")

// tryOptions finds out whether the store takes the ObjectOptions,
// by opening an upload below its reserved folder and aborting it. Where the
// policy allows no such upload even without the options, it finds no fault.
func (s Store) tryOptions(ctx context.Context) error {
	if s.options == (ObjectOptions{}) {
		return nil
	}
	d := s.folder(chunk.Reserved)
	trial := storage.File{Generation: chunk.Generation{Path: "trial-" + rand.Text(), Created: time.Now(), ID: "trial"}}
	id, err := d.CreateUpload(ctx, trial)
	switch {
	case err == nil:
		return d.Abort(ctx, storage.Upload{Path: trial.Path, ID: id})
	case storage.Denied(err) && d.deniesUploads(ctx, trial.Path):
		return nil
	case storage.KindOf(err) == storage.Refused || rejectsOptions(err):
		return fmt.Errorf("%w: %w", errOptions, err)
	}
	return err
}

func (s Store) deniesUploads(ctx context.Context, path string) bool {
	id, err := s.core.NewMultipartUpload(ctx, s.Bucket, s.Prefix+path, minio.PutObjectOptions{})
	if err == nil {
		_ = retryStep(ctx, func() error { return s.Abort(ctx, storage.Upload{Path: path, ID: id}) }) // the options' error is the one to report
	}
	return storage.Denied(classify("create upload", err))
}
