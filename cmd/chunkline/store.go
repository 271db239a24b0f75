package main

import (
	"cmp"
	"crypto/x509"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"chunkline/storage"
)

// storeFlags says how to reach the S3 store. Commands embed it.
type storeFlags struct {
	S3Endpoint string `name:"s3-endpoint" placeholder:"URL" help:"The S3-compatible store (default: AWS_ENDPOINT_URL, else the AWS profile's endpoint_url, else AWS)."`
	S3CA       string `name:"s3-ca" type:"path" placeholder:"FILE" help:"PEM certificates of CAs to trust for the store, beside the system's (default: AWS_CA_BUNDLE)."`
}

// objectFlags say how the store keeps what a worker writes.
type objectFlags struct {
	S3StorageClass string `name:"s3-storage-class" placeholder:"NAME" help:"Storage class of published objects, such as STANDARD_IA (default: the store's)."`
	S3SSE          string `name:"s3-sse" placeholder:"NAME" help:"Server-side encryption of published and staged objects: AES256, aws:kms or aws:kms:dsse (default: the bucket's)."`
	S3SSEKMSKey    string `name:"s3-sse-kms-key" placeholder:"ID" help:"The KMS key to encrypt with, as an id, alias or ARN; implies --s3-sse aws:kms."`
}

func (f *objectFlags) objectOptions() (storage.ObjectOptions, error) {
	o := storage.ObjectOptions{StorageClass: strings.ToUpper(f.S3StorageClass), Encryption: strings.ToLower(f.S3SSE), KMSKey: f.S3SSEKMSKey}
	if o.Encryption == "aes256" {
		o.Encryption = "AES256"
	}
	if o.KMSKey != "" {
		o.Encryption = cmp.Or(o.Encryption, "aws:kms")
	}
	if err := o.Check(); err != nil {
		return o, usagef("--s3-storage-class, --s3-sse or --s3-sse-kms-key: %w", err)
	}
	return o, nil
}

func (f *storeFlags) store(objects storage.ObjectOptions) (*storage.S3, error) {
	roots, err := awsRoots(f.S3CA)
	if err != nil {
		return nil, err
	}
	config, err := storage.AmbientConfig(f.S3Endpoint, roots)
	if err != nil {
		return nil, err
	}
	config.Objects = objects
	store, err := storage.NewS3(config)
	if err != nil {
		origin := "--s3-endpoint"
		if f.S3Endpoint == "" {
			origin = "AWS_ENDPOINT_URL or the profile's endpoint_url, in place of --s3-endpoint"
		}
		return nil, usagef("%s: %w", origin, err)
	}
	return store, nil
}

// published opens the destination that a pipeline's URL names, for reading. A
// directory needs no credentials. Call done when finished with it.
func (f *storeFlags) published(url string) (files storage.Published, done func(), err error) {
	at, directory, err := parseDest(url)
	if err != nil {
		return nil, nil, err
	}
	if directory != nil {
		return directory, func() {}, nil
	}
	store, err := f.store(storage.ObjectOptions{})
	if err != nil {
		return nil, nil, err
	}
	return store.Published(at), store.Close, nil
}

// parseDest reads --dest. The directory is nil for a bucket.
func parseDest(url string) (at storage.Location, directory *storage.Directory, err error) {
	switch {
	case storage.IsDirectory(url):
		directory, err = storage.ParseDirectory(url)
	case filepath.IsAbs(url):
		err = fmt.Errorf("%q is no URL: for that directory write file://%s", url, filepath.ToSlash(url))
	default:
		at, err = storage.ParseLocation(url)
	}
	if err != nil {
		err = usagef("--dest: %w", err)
	}
	return at, directory, err
}

// awsRoots keeps the system's CAs, since a private store may take credentials
// from a public token service. It returns nil for the system's alone.
func awsRoots(file string) (*x509.CertPool, error) {
	origin := "--s3-ca"
	if file == "" {
		origin = "AWS_CA_BUNDLE"
		if file = os.Getenv(origin); file == "" {
			return nil, nil
		}
	}
	roots, err := x509.SystemCertPool()
	if err != nil {
		roots = x509.NewCertPool()
	}
	if err := addCertificates(roots, file); err != nil {
		return nil, usagef("%s: %w", origin, err)
	}
	return roots, nil
}

func addCertificates(pool *x509.CertPool, file string) error {
	data, err := os.ReadFile(file)
	if err == nil && !pool.AppendCertsFromPEM(data) {
		return fmt.Errorf("%s holds no PEM certificate; export one with keytool -exportcert -rfc or openssl x509", file)
	}
	return err
}
