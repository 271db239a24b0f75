// Package s3 is the store in a bucket of Amazon S3, or of a server that has its API.
package s3

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"chunkline/source/chunk"
	"chunkline/storage"
)

const headerCRC = "X-Amz-Checksum-Crc64nvme"

// Config says how to reach an S3-compatible store.
type Config struct {
	Endpoint    string // a URL; empty for AWS
	Region      string // if empty, AWS is asked, and other stores get us-east-1
	Credentials *credentials.Credentials
	CA          []byte // PEM certificates to trust beside the system's
	Objects     ObjectOptions
	// AcceptUnsafe allows a store on which P1 or P2 cannot be had.
	AcceptUnsafe bool
}

// Store is a folder of a bucket.
type Store struct {
	*client
	Location
}

// client is the connection to a bucket, and what is known of that. A Store shares it with its folders.
type client struct {
	core         *minio.Core
	transport    *transport
	options      ObjectOptions
	known        capabilityCache
	acceptUnsafe bool
	copies       copyLimits
	presigner    atomic.Pointer[presigner]
	identity     atomic.Pointer[identity] // of the Store that Open returned
}

// Open returns the store at s3://BUCKET[/PREFIX]. It makes no request. Until Try has shown
// what the store honours, each write carries two checksums and every file goes by an upload.
func Open(location string, c Config) (Store, error) {
	at, err := ParseLocation(location)
	if err != nil {
		return Store{}, err
	}
	endpoint, err := url.Parse(cmp.Or(c.Endpoint, "https://s3.amazonaws.com"))
	if err != nil || endpoint.Host == "" || strings.Trim(endpoint.Path, "/") != "" || endpoint.User != nil ||
		endpoint.Scheme != "http" && endpoint.Scheme != "https" {
		return Store{}, fmt.Errorf("the S3 endpoint is not of the form http[s]://HOST[:PORT]")
	}
	if err := c.Objects.Check(); err != nil {
		return Store{}, err
	}
	if c.Region == "" && !strings.HasSuffix(endpoint.Hostname(), ".amazonaws.com") {
		c.Region = "us-east-1"
	}
	s := Store{&client{options: c.Objects, transport: newTransport(c.CA, c.Credentials), acceptUnsafe: c.AcceptUnsafe, copies: awsCopyLimits}, at}
	s.core, err = minio.NewCore(endpoint.Host, &minio.Options{
		Creds: c.Credentials, Secure: endpoint.Scheme == "https", Region: c.Region,
		Transport: s.transport, MaxRetries: 1,
	})
	if err != nil {
		return Store{}, fmt.Errorf("S3 endpoint %s: %w", endpoint.Host, err)
	}
	// minio-go would otherwise turn any AWS endpoint into a dual-stack one, which
	// the private DNS of a VPC endpoint does not serve.
	s.core.SetS3EnableDualstack(strings.Contains(endpoint.Hostname(), ".dualstack."))
	return s, nil
}

func (s Store) MaxPath() int          { return chunk.MaxPath - len(s.Prefix) }
func (s Store) StagingFolder() string { return chunk.Reserved }

// Reset has nothing to do, since the sweep finds an earlier ledger's uploads in a bucket.
func (s Store) Reset() error { return nil }

// folder returns a folder within s, or s itself for "".
func (s Store) folder(name string) Store {
	if name != "" {
		s.Prefix += name + "/"
	}
	return s
}

// Setup checks that the bucket can be reached, and that it takes the ObjectOptions.
func (s Store) Setup(ctx context.Context) (permanent bool, err error) {
	if err = s.Probe(ctx); err == nil {
		err = s.tryOptions(ctx)
	}
	if err == nil {
		return false, nil
	}
	advice, permanent := diagnose(err)
	return permanent, fmt.Errorf("%w; %s", err, advice)
}

// Probe lists rather than asks for the bucket's head: the answer has a body to
// explain a refusal, and a policy that is limited to the prefix allows it.
func (s Store) Probe(ctx context.Context) error {
	// A probe that is lost in a store that hangs must not hide the store's return for long.
	const limit = 15 * time.Second
	bounded, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	_, err := s.list(bounded, s.Prefix+".probe/", "", 1)
	if err != nil && bounded.Err() != nil && ctx.Err() == nil {
		return &storage.Error{Op: "reach " + s.String(), Kind: storage.Unavailable, Err: fmt.Errorf("it has not answered for %s", limit)}
	}
	if err = classify("reach "+s.String(), err); storage.Denied(err) && s.chargesRequester(bounded) {
		return &storage.Error{Op: "reach " + s.String(), Kind: storage.Refused, Err: errRequesterPays}
	}
	return err
}

var errRequesterPays = errors.New("it is another account's Requester Pays bucket, which chunkline does not support")

// chargesRequester reports whether a listing that was denied is allowed to one who offers
// to pay for it. Nothing else tells such a bucket's refusal from that of a policy.
func (s Store) chargesRequester(ctx context.Context) bool {
	options := minio.ListObjectsOptions{Prefix: s.Prefix + ".probe/", MaxKeys: 1, Recursive: true}
	options.Set("X-Amz-Request-Payer", "requester")
	for object := range s.core.ListObjectsIter(ctx, s.Bucket, options) {
		return object.Err == nil
	}
	return ctx.Err() == nil
}

func (s Store) list(ctx context.Context, prefix, after string, limit int) ([]string, error) {
	options := minio.ListObjectsOptions{Prefix: prefix, StartAfter: after, MaxKeys: limit, Recursive: true}
	var keys []string
	for object := range s.core.ListObjectsIter(ctx, s.Bucket, options) {
		if object.Err != nil {
			return nil, object.Err
		}
		if keys = append(keys, object.Key); len(keys) == limit {
			break
		}
	}
	return keys, ctx.Err()
}

func (s Store) readRange(ctx context.Context, op, name string, offset, size int64) (io.ReadCloser, error) {
	var options minio.GetObjectOptions
	if err := options.SetRange(offset, offset+size-1); err != nil {
		return nil, classify(op, err)
	}
	body, _, _, err := s.core.GetObject(ctx, s.Bucket, s.Prefix+name, options)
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
