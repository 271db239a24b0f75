package main

import (
	"cmp"
	"log/slog"
	"strings"

	"chunkline/cmd/internal/config"
	"chunkline/storage"
	"chunkline/storage/azure"
	"chunkline/storage/dir"
	"chunkline/storage/s3"
)

// storeFlags says how to reach a bucket or a container. Commands embed it.
type storeFlags struct {
	S3Endpoint string `name:"s3-endpoint" placeholder:"URL" help:"Endpoint URL of the S3-compatible store (default: AWS_ENDPOINT_URL, else the AWS profile's endpoint_url, else AWS)."`
	S3CA       string `name:"s3-ca" type:"path" placeholder:"FILE" help:"PEM certificates of CAs to trust for the store, beside the system's (default: AWS_CA_BUNDLE)."`

	AzureAccount  string `placeholder:"NAME" help:"The storage account of az:// URLs (default: AZURE_STORAGE_ACCOUNT, or that of AZURE_STORAGE_CONNECTION_STRING)."`
	AzureEndpoint string `placeholder:"URL" help:"Endpoint URL of the account's blob service (default: AZURE_STORAGE_SERVICE_ENDPOINT, else https://ACCOUNT.blob.core.windows.net)."`
}

// objectFlags say how the store keeps what a worker writes.
type objectFlags struct {
	S3StorageClass string `name:"s3-storage-class" placeholder:"NAME" help:"Storage class of published objects, such as STANDARD_IA (default: the store's)."`
	S3SSE          string `name:"s3-sse" placeholder:"NAME" help:"Server-side encryption of published and staged objects: AES256, aws:kms or aws:kms:dsse (default: the bucket's)."`
	S3SSEKMSKey    string `name:"s3-sse-kms-key" placeholder:"ID" help:"The KMS key to encrypt with, as an id, alias or ARN; implies --s3-sse aws:kms."`
	S3AcceptUnsafe bool   `name:"s3-accept-unsafe" help:"Use a store on which a damaged file could be published, or an older file replace a newer one. Such a store is otherwise refused."`
}

func (f *objectFlags) objectOptions() (s3.ObjectOptions, error) {
	o := s3.ObjectOptions{StorageClass: strings.ToUpper(f.S3StorageClass), Encryption: strings.ToLower(f.S3SSE), KMSKey: f.S3SSEKMSKey}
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

// open opens the store at a URL that config.StoreURL has returned. A directory needs no credentials.
func (f *storeFlags) open(url string, objects s3.ObjectOptions, acceptUnsafe bool, log *slog.Logger) (storage.Store, error) {
	if config.IsDirectory(url) {
		d, err := dir.Open(url)
		if err == nil {
			d.Warn = func(err error) { log.Warn("the directory has a limit", "limit", err) }
		}
		return d, err
	}
	if config.IsAzure(url) {
		return f.openAzure(url)
	}
	roots, err := config.AWSRoots(f.S3CA)
	if err != nil {
		return nil, err
	}
	cfg, err := s3.Ambient(f.S3Endpoint, roots)
	if err != nil {
		return nil, err
	}
	cfg.Objects, cfg.AcceptUnsafe = objects, acceptUnsafe
	store, err := s3.Open(url, cfg)
	if err != nil {
		origin := "--s3-endpoint"
		if f.S3Endpoint == "" {
			origin = "AWS_ENDPOINT_URL or the profile's endpoint_url, in place of --s3-endpoint"
		}
		return nil, config.Usagef("%s: %w", origin, err)
	}
	return store, nil
}

func (f *storeFlags) openAzure(url string) (storage.Store, error) {
	cfg, err := azure.Ambient(f.AzureAccount, f.AzureEndpoint)
	if err != nil {
		return nil, config.UsageError{Err: err}
	}
	store, err := azure.Open(url, cfg)
	if err != nil {
		return nil, config.UsageError{Err: err}
	}
	return store, nil
}

// openStores opens --dest, and --staging unless it is empty.
func (f *workerFlags) openStores(destURL, stagingURL string, log *slog.Logger) (dest, staging storage.Store, err error) {
	destURL, destErr := config.StoreURL("dest", destURL)
	stagingURL, stagingErr := config.StoreURL("staging", stagingURL)
	objects, err := f.objectOptions()
	switch err = cmp.Or(destErr, stagingErr, err); {
	case err != nil:
	case destURL == "":
		err = config.Usagef("--dest: is empty")
	case config.IsDirectory(destURL) && objects.StorageClass != "":
		err = config.Usagef("--s3-storage-class: is for published objects, and --dest is a directory")
	case config.IsAzure(destURL) && objects.StorageClass != "":
		err = config.Usagef("--s3-storage-class: is for published objects, and --dest is in Azure")
	case !strings.HasPrefix(destURL, "s3:") && !strings.HasPrefix(stagingURL, "s3:") && objects.Encryption != "":
		err = config.Usagef("--s3-sse: nothing is written to S3")
	default:
		dest, err = f.open(destURL, objects, f.S3AcceptUnsafe, log)
	}
	if objects.StorageClass = ""; err == nil && stagingURL != "" {
		staging, err = f.open(stagingURL, objects, f.S3AcceptUnsafe, log)
	}
	return dest, staging, err
}
