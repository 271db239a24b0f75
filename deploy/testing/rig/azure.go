package rig

import (
	"context"
	"io"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"

	"chunkline/deploy/testing/faults"
	"chunkline/storage"
)

// startContainer makes the container of a pipeline whose services have Azure in place of S3.
func (p *Pipeline) startContainer(ctx context.Context) (err error) {
	p.azure = p.config.Services.Azure
	p.Container = p.azure.Container(p.Bucket)
	if _, err := p.Container.Create(ctx, nil); err != nil {
		return err
	}
	if p.config.SAS {
		if p.azure, err = p.azure.WithSAS(p.Bucket, "rcwdl"); err != nil {
			return err
		}
	}
	if p.config.ProxyStore {
		if p.Proxy, err = faults.NewS3Proxy(p.azure.Server); err != nil {
			return err
		}
		p.azure = p.azure.Via(p.Proxy.Endpoint())
	}
	return nil
}

func (p *Pipeline) openBlob(ctx context.Context, name string) (io.ReadCloser, error) {
	response, err := p.Container.NewBlobClient(name).DownloadStream(ctx, nil)
	return response.Body, err
}

func (p *Pipeline) blobs(ctx context.Context, prefix string) (names []string, _ error) {
	for pages := p.Container.NewListBlobsFlatPager(&container.ListBlobsFlatOptions{Prefix: &prefix}); pages.More(); {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, err
		}
		for _, item := range page.Segment.BlobItems {
			if !strings.HasSuffix(*item.Name, StagingPrefix+"id") {
				names = append(names, *item.Name)
			}
		}
	}
	return names, nil
}

// uploadHeaders lists the blobs that stand for the uploads on a name.
func (p *Pipeline) uploadHeaders(ctx context.Context, name string) ([]string, error) {
	return p.blobs(ctx, StagingPrefix+"uploads/"+storage.PathKey(name))
}
