package s3

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/minio/minio-go/v7/pkg/s3utils"

	"chunkline/source/chunk"
)

// Location is a bucket, or a folder in one.
type Location struct {
	Bucket string
	Prefix string // empty, or ending in a slash
}

// withKeys matches a URL that no error may repeat.
var withKeys = regexp.MustCompile(`^\w+://[^/]*:.*@`)

// ParseLocation reads s3://BUCKET[/PREFIX]. The prefix is taken as written,
// with no percent-decoding.
func ParseLocation(text string) (Location, error) {
	if withKeys.MatchString(text) {
		return Location{}, errors.New("takes no keys; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY")
	}
	rest, ok := strings.CutPrefix(text, "s3://")
	if !ok {
		return Location{}, fmt.Errorf("%q is not of the form s3://BUCKET[/PREFIX]", text)
	}
	bucket, prefix, _ := strings.Cut(strings.TrimRight(rest, "/"), "/")
	if err := s3utils.CheckValidBucketName(bucket); err != nil {
		return Location{}, fmt.Errorf("%q: %w", text, err)
	}
	// AWS reserves these endings for directory buckets and their access points. Those list
	// keys in no order and cannot begin after one, which the cleanup of segments needs.
	if strings.HasSuffix(bucket, "--x-s3") || strings.HasSuffix(bucket, "--xa-s3") {
		return Location{}, fmt.Errorf("%q is an S3 Express directory bucket, which chunkline does not support; use a general purpose bucket", text)
	}
	if prefix == "" {
		return Location{Bucket: bucket}, nil
	}
	// Below a first segment, so that the reserved name is allowed.
	if err := chunk.CheckPath("_/" + prefix); err != nil {
		return Location{}, fmt.Errorf("%q: the prefix %w", text, err)
	}
	return Location{Bucket: bucket, Prefix: prefix + "/"}, nil
}

func (l Location) String() string { return strings.TrimSuffix("s3://"+l.Bucket+"/"+l.Prefix, "/") }
