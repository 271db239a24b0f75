package main

import (
	"cmp"
	"crypto/x509"
	"os"

	"chunkline/storage"
)

// storeFlags says how to reach the S3 store. Commands embed it.
type storeFlags struct {
	S3Endpoint string `name:"s3-endpoint" placeholder:"URL" help:"The S3-compatible store (default: AWS_ENDPOINT_URL, else AWS)."`
	S3CA       string `name:"s3-ca" type:"path" placeholder:"FILE" help:"PEM certificates of CAs to trust for the store, beside the system's (default: AWS_CA_BUNDLE)."`
}

func (f *storeFlags) store() (*storage.S3, error) {
	roots, err := awsRoots(f.S3CA)
	if err != nil {
		return nil, err
	}
	credentials, err := storage.AmbientCredentials(roots)
	if err != nil {
		return nil, err
	}
	store, err := storage.NewS3(storage.S3Config{
		Endpoint: cmp.Or(f.S3Endpoint, os.Getenv("AWS_ENDPOINT_URL_S3"), os.Getenv("AWS_ENDPOINT_URL")),
		Region:   awsRegion(), Credentials: credentials, Roots: roots,
	})
	if err != nil {
		return nil, usagef("--s3-endpoint: %w", err)
	}
	return store, nil
}

func awsRegion() string { return cmp.Or(os.Getenv("AWS_REGION"), os.Getenv("AWS_DEFAULT_REGION")) }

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
