package s3_test

import (
	"strings"

	"github.com/minio/minio-go/v7"

	"chunkline/storage"
)

// Words by which the findings' sentences are told apart.
const (
	byCRC           = "checks the CRC-64/NVME"
	byMD5           = "does check Content-MD5"
	byETag          = "ETag is compared with its MD5"
	unchecked       = "accepts a write whose checksum is wrong"
	honours         = "honours conditional writes"
	ignores         = "ignores conditional writes"
	refuses         = "refuses conditional writes"
	neverExpires    = "signature has expired"
	noPresigning    = "denies presigned requests"
	neverAborts     = "goes on with an aborted upload"
	noEmptyFiles    = "neither an empty part"
	untested        = "could not be tested"
	untestedUploads = "uploads could not be tested"
)

var bothUses = storage.Use{Publishes: true, Stages: true}

func (f *fixture) try() storage.Findings {
	f.Helper()
	return must(f.dest.Try(f.Context(), bothUses))(f.T)
}

func (f *fixture) wantFindings(found storage.Findings, p1, p2 string) {
	f.Helper()
	whole, weakerP1 := found.P1.Sentence, found.P1.Weaker
	forward, weakerP2 := found.P2.Sentence, found.P2.Weaker
	if !strings.Contains(whole, p1) || weakerP1 != (p1 == unchecked) {
		f.Errorf("P1 is %q (weaker: %t), want %q", whole, weakerP1, p1)
	}
	if !strings.Contains(forward, p2) || weakerP2 != (p2 == neverAborts || p2 == noEmptyFiles || p2 == untestedUploads) {
		f.Errorf("P2 is %q (weaker: %t), want %q", forward, weakerP2, p2)
	}
	if found.Weaker() != (weakerP1 || weakerP2) {
		f.Errorf("Weaker is %t", found.Weaker())
	}
}

// wantNoLeftovers asks for uploads key by key, since MinIO lists them in no other way.
func (f *fixture) wantNoLeftovers() {
	f.Helper()
	for object := range f.raw.ListObjectsIter(f.Context(), bucket, minio.ListObjectsOptions{Prefix: f.at.Prefix, Recursive: true}) {
		if !strings.HasSuffix(object.Key, "/") {
			f.Errorf("left behind: %s %v", object.Key, object.Err)
		}
	}
	direct, seen := connect(f.T, "s3://"+bucket, f.server.Endpoint, f.server.AccessKey, f.server.SecretKey), map[string]bool{"": true}
	for _, e := range f.proxy.Log() {
		if !seen[e.Key] {
			seen[e.Key] = true
			if open := must(direct.Uploads(f.Context(), e.Key))(f.T); len(open) > 0 {
				f.Errorf("left open: %v", open)
			}
		}
	}
}

func trialFindsWhatIsKnown(f *fixture) {
	found := f.try()
	f.wantFindings(found, f.store.p1, f.store.p2)
	if p6 := found.P6; p6.Weaker {
		f.Error(p6)
	}
	for _, e := range f.proxy.Log() {
		if e.Key != "" && !strings.HasPrefix(e.Key, f.at.Prefix+".chunkline/trial/") {
			f.Errorf("the trial used the key %q", e.Key)
		}
	}
	f.Logf("choice: %d requests so far", len(f.proxy.Log()))
	f.wantNoLeftovers()
}
