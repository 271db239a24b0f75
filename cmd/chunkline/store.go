package main

import (
	"cmp"
	"os"

	"chunkline/storage"
)

// storeFlags says how to reach the S3 store. Commands embed it.
type storeFlags struct {
	S3Endpoint string `name:"s3-endpoint" placeholder:"URL" help:"The S3-compatible store (default: AWS_ENDPOINT_URL, else AWS)."`
}

func (f *storeFlags) store() (*storage.S3, error) {
	credentials, err := storage.AmbientCredentials()
	if err != nil {
		return nil, err
	}
	store, err := storage.NewS3(storage.S3Config{
		Endpoint:    cmp.Or(f.S3Endpoint, os.Getenv("AWS_ENDPOINT_URL_S3"), os.Getenv("AWS_ENDPOINT_URL")),
		Region:      cmp.Or(os.Getenv("AWS_REGION"), os.Getenv("AWS_DEFAULT_REGION")),
		Credentials: credentials,
	})
	if err != nil {
		return nil, usagef("--s3-endpoint: %w", err)
	}
	return store, nil
}
