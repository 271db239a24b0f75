package storage

import (
	"cmp"
	"context"
	"crypto/x509"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net/url"
	"strings"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
)

const headerCRC = "X-Amz-Checksum-Crc64nvme"

// S3Config says how to reach an S3-compatible store.
type S3Config struct {
	Endpoint    string // a URL; empty for AWS
	Region      string // if empty, AWS is asked, and other stores get us-east-1
	Credentials *credentials.Credentials
	Roots       *x509.CertPool // the CAs to trust; nil for the system's
	Objects     ObjectOptions
	// AcceptUnsafe allows a store on which P1 or P2 cannot be had.
	AcceptUnsafe bool
}

// S3 is a connection to an S3-compatible store.
type S3 struct {
	core         *minio.Core
	credentials  *credentials.Credentials
	transport    *transport
	options      ObjectOptions
	known        *capabilityCache
	acceptUnsafe bool
}

// NewS3 checks the settings. It makes no request. Until Try has shown what the
// store honours, each write carries two checksums and every file goes by an upload.
func NewS3(c S3Config) (*S3, error) {
	endpoint, err := url.Parse(cmp.Or(c.Endpoint, "https://s3.amazonaws.com"))
	if err != nil || endpoint.Host == "" || strings.Trim(endpoint.Path, "/") != "" || endpoint.User != nil ||
		endpoint.Scheme != "http" && endpoint.Scheme != "https" {
		return nil, fmt.Errorf("the S3 endpoint is not of the form http[s]://HOST[:PORT]")
	}
	if err := c.Objects.Check(); err != nil {
		return nil, err
	}
	if c.Region == "" && !strings.HasSuffix(endpoint.Hostname(), ".amazonaws.com") {
		c.Region = "us-east-1"
	}
	s := &S3{
		options: c.Objects, credentials: c.Credentials, transport: newTransport(c.Roots), acceptUnsafe: c.AcceptUnsafe,
		known: &capabilityCache{byBucket: map[string]capabilities{}, denials: map[string]putDenial{}},
	}
	s.core, err = minio.NewCore(endpoint.Host, &minio.Options{
		Creds: c.Credentials, Secure: endpoint.Scheme == "https", Region: c.Region,
		Transport: s.transport, MaxRetries: 1,
	})
	if err != nil {
		return nil, fmt.Errorf("S3 endpoint %s: %w", endpoint.Host, err)
	}
	// minio-go would otherwise turn any AWS endpoint into a dual-stack one, which
	// the private DNS of a VPC endpoint does not serve.
	s.core.SetS3EnableDualstack(strings.Contains(endpoint.Hostname(), ".dualstack."))
	return s, nil
}

// Close drops idle connections.
func (s *S3) Close() { s.transport.base.CloseIdleConnections() }

// Staging returns the staging area at a location.
func (s *S3) Staging(at Location) Staging { return s3Staging{s3Folder{s, at}} }

// Destination returns the destination at a location.
func (s *S3) Destination(at Location) Destination { return s3Destination{s3Folder{s, at}} }

// Published returns the files at a destination, for reading.
func (s *S3) Published(at Location) Published { return s3Destination{s3Folder{s, at}} }

type s3Folder struct {
	*S3
	Location
}

// Probe lists rather than asks for the bucket's head: the answer has a body to
// explain a refusal, and a policy that is limited to the prefix allows it.
func (f s3Folder) Probe(ctx context.Context) error {
	// A probe that is lost in a store that hangs must not hide the store's return for long.
	const limit = 15 * time.Second
	bounded, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	_, err := f.list(bounded, f.Prefix+".probe/", "", 1)
	if err != nil && bounded.Err() != nil && ctx.Err() == nil {
		return &Error{Op: "reach " + f.String(), Kind: Unavailable, Err: fmt.Errorf("it has not answered for %s", limit)}
	}
	if err = classify("reach "+f.String(), err); Denied(err) && f.chargesRequester(bounded) {
		return &Error{Op: "reach " + f.String(), Kind: Refused, Err: errRequesterPays}
	}
	return err
}

var errRequesterPays = errors.New("it is another account's Requester Pays bucket, which chunkline does not support")

// chargesRequester reports whether a listing that was denied is allowed to one who offers
// to pay for it. Nothing else tells such a bucket's refusal from that of a policy.
func (f s3Folder) chargesRequester(ctx context.Context) bool {
	options := minio.ListObjectsOptions{Prefix: f.Prefix + ".probe/", MaxKeys: 1, Recursive: true}
	options.Set("X-Amz-Request-Payer", "requester")
	for object := range f.core.ListObjectsIter(ctx, f.Bucket, options) {
		return object.Err == nil
	}
	return ctx.Err() == nil
}

func (f s3Folder) list(ctx context.Context, prefix, after string, limit int) ([]string, error) {
	options := minio.ListObjectsOptions{Prefix: prefix, StartAfter: after, MaxKeys: limit, Recursive: true}
	var keys []string
	for object := range f.core.ListObjectsIter(ctx, f.Bucket, options) {
		if object.Err != nil {
			return nil, object.Err
		}
		if keys = append(keys, object.Key); len(keys) == limit {
			break
		}
	}
	return keys, ctx.Err()
}

func (f s3Folder) readRange(ctx context.Context, op, name string, offset, size int64) (io.ReadCloser, error) {
	var options minio.GetObjectOptions
	if err := options.SetRange(offset, offset+size-1); err != nil {
		return nil, classify(op, err)
	}
	body, _, _, err := f.core.GetObject(ctx, f.Bucket, f.Prefix+name, options)
	return body, classify(op, err)
}

func encodeCRC(crc uint64) string {
	return base64.StdEncoding.EncodeToString(binary.BigEndian.AppendUint64(nil, crc))
}

func decodeCRC(text string) *uint64 {
	raw, err := base64.StdEncoding.DecodeString(text)
	if err != nil || len(raw) != 8 {
		return nil
	}
	return new(binary.BigEndian.Uint64(raw))
}
