package s3

import (
	"context"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/minio/minio-go/v7/pkg/s3utils"
)

// presigner is what all presigned requests share for as long as the keys and the region stay the same.
// Working it out anew for each would cost a small file more than its own signature does.
type presigner struct {
	keys   aws.Credentials
	region string
	bucket url.URL // whose path ends in a slash
	// signer is the AWS SDK's, because minio-go's can only sign for the local time. It caches by
	// access key, and so would miss a changed secret if it outlived that.
	signer *v4.Signer
}

func (s Store) currentPresigner(ctx context.Context) (*presigner, error) {
	region, err := s.core.GetBucketLocation(ctx, s.Bucket)
	if err != nil {
		return nil, err
	}
	secret, err := s.transport.keys.GetWithContext(nil)
	if err != nil {
		return nil, err
	}
	keys := aws.Credentials{AccessKeyID: secret.AccessKeyID, SecretAccessKey: secret.SecretAccessKey, SessionToken: secret.SessionToken}
	if p := s.presigner.Load(); p != nil && p.keys == keys && p.region == region {
		return p, nil
	}
	const anyKey = "_"
	address, err := s.core.Presign(ctx, http.MethodPut, s.Bucket, anyKey, time.Minute, nil) // only for its address
	if err != nil {
		return nil, err
	}
	p := &presigner{
		keys: keys, region: region, bucket: url.URL{Scheme: address.Scheme, Host: address.Host, Path: strings.TrimSuffix(address.Path, anyKey)},
		signer: v4.NewSigner(func(o *v4.SignerOptions) { o.DisableHeaderHoisting, o.DisableURIPathEscaping = true, true }),
	}
	s.presigner.Store(p)
	return p, nil
}

// sign returns the URL of a request for a key, signed as of r.at.
func (p *presigner) sign(ctx context.Context, key string, r presigned, size int64) (string, error) {
	address := p.bucket
	address.Path += key
	address.RawPath, address.RawQuery = s3utils.EncodePath(address.Path), r.query.Encode()
	request := &http.Request{Method: r.method, URL: &address, Header: r.header, ContentLength: size}
	signed, _, err := p.signer.PresignHTTP(ctx, p.keys, request, "UNSIGNED-PAYLOAD", "s3", p.region, r.at)
	return signed, err
}
