package main

import (
	"cmp"
	"strings"

	"chunkline/cmd/internal/config"
	"chunkline/storage"
)

// storeFlags says how to reach the S3 store. Commands embed it.
type storeFlags struct {
	S3Endpoint string `name:"s3-endpoint" placeholder:"URL" help:"Endpoint URL of the S3-compatible store (default: AWS_ENDPOINT_URL, else the AWS profile's endpoint_url, else AWS)."`
	S3CA       string `name:"s3-ca" type:"path" placeholder:"FILE" help:"PEM certificates of CAs to trust for the store, beside the system's (default: AWS_CA_BUNDLE)."`
}

// objectFlags say how the store keeps what a worker writes.
type objectFlags struct {
	S3StorageClass string `name:"s3-storage-class" placeholder:"NAME" help:"Storage class of published objects, such as STANDARD_IA (default: the store's)."`
	S3SSE          string `name:"s3-sse" placeholder:"NAME" help:"Server-side encryption of published and staged objects: AES256, aws:kms or aws:kms:dsse (default: the bucket's)."`
	S3SSEKMSKey    string `name:"s3-sse-kms-key" placeholder:"ID" help:"The KMS key to encrypt with, as an id, alias or ARN; implies --s3-sse aws:kms."`
	S3AcceptUnsafe bool   `name:"s3-accept-unsafe" help:"Use a store on which a damaged file could be published, or an older file replace a newer one. Such a store is otherwise refused."`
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
		return o, config.Usagef("--s3-storage-class, --s3-sse or --s3-sse-kms-key: %w", err)
	}
	return o, nil
}

func (f *storeFlags) store(objects storage.ObjectOptions, acceptUnsafe bool) (*storage.S3, error) {
	roots, err := config.AWSRoots(f.S3CA)
	if err != nil {
		return nil, err
	}
	cfg, err := storage.AmbientConfig(f.S3Endpoint, roots)
	if err != nil {
		return nil, err
	}
	cfg.Objects, cfg.AcceptUnsafe = objects, acceptUnsafe
	store, err := storage.NewS3(cfg)
	if err != nil {
		origin := "--s3-endpoint"
		if f.S3Endpoint == "" {
			origin = "AWS_ENDPOINT_URL or the profile's endpoint_url, in place of --s3-endpoint"
		}
		return nil, config.Usagef("%s: %w", origin, err)
	}
	return store, nil
}

// openPublished opens the destination that a pipeline's URL names, for reading. A
// directory needs no credentials. Call done when finished with it.
func (f *storeFlags) openPublished(url string) (files storage.Published, done func(), err error) {
	at, directory, err := config.ParseDest(url)
	if err != nil {
		return nil, nil, err
	}
	if directory != nil {
		return directory, func() {}, nil
	}
	store, err := f.store(storage.ObjectOptions{}, false)
	if err != nil {
		return nil, nil, err
	}
	return store.Published(at), store.Close, nil
}
