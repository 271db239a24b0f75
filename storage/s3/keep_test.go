package s3_test

import (
	"io"
	"math/rand/v2"
	"os"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"

	"chunkline/deploy/testing/faults"
	"chunkline/deploy/testing/services"
	"chunkline/source/chunk"
	"chunkline/storage"
	"chunkline/storage/s3"
)

// The test needs 11 GB of disk.
func TestObjectAbove5GBIsKept(t *testing.T) {
	if os.Getenv("CHUNKLINE_TEST_LARGE_COPY") == "" {
		t.Skip("set CHUNKLINE_TEST_LARGE_COPY=1 to run it")
	}
	server := must(services.StartMinIO(t.Context(), t.TempDir()))(t)
	t.Cleanup(server.Stop)
	check(t, server.CreateBucket(t.Context(), bucket))
	dest := connect(t, "s3://"+bucket, server.Endpoint, server.AccessKey, server.SecretKey)
	must(dest.Try(t.Context(), bothUses))(t)
	target, v := dest.Target(false), newVersion("large.bin", 1, 64<<20)
	upload := storage.Upload{Path: v.Path, ID: must(target.CreateUpload(t.Context(), v.File))(t)}
	var sent chunk.Sum
	var parts []storage.Part
	for sent.Size <= 5<<30 {
		number := int32(len(parts) + 1)
		must(rand.NewChaCha8([32]byte{byte(number)}).Read(v.Data[:1000]))(t)
		part := content(v.Data)
		parts = append(parts, storage.Part{Number: number, ETag: must(target.PutPart(t.Context(), upload, number, part))(t), CRC: &part.CRC})
		sent.Add(part.CRC, part.Size)
	}
	check(t, dest.Complete(t.Context(), upload, parts, sent.CRC))

	began := time.Now()
	name := must(target.Keep(t.Context(), storage.Lease{}, v.Path, must(target.Stat(t.Context(), v.Path))(t), storage.AsVersion))(t)
	t.Logf("%d bytes were kept in %s", sent.Size, time.Since(began))
	check(t, must(server.Client())(t).RemoveObject(t.Context(), bucket, v.Path, minio.RemoveObjectOptions{}))
	kept, body, err := dest.Open(t.Context(), name)
	check(t, err)
	defer body.Close()
	if read := must(storage.Copy(t.Context(), io.Discard, body))(t); read.Size != sent.Size || read.CRC != sent.CRC || !kept.AsSent() || kept.CRC == nil || *kept.CRC != sent.CRC {
		t.Errorf("%+v reads as %+v, want %+v", kept, read, sent)
	}
}

func TestBucketWhoseVersioningCannotBeReadGetsACopy(t *testing.T) {
	f := imitate(t, startStore(t), faults.Quirks{Deny: func(_ string, r faults.Request) bool { return r.Op == faults.OpOther }})
	v := newVersion("a", 1, 100)
	f.wantKept(must(f.keep("a", f.publish(v), storage.AsVersion))(t), v)
	if versions := must(f.dest.Earlier(t.Context(), "a"))(t); len(versions) != 1 {
		t.Errorf("the versions are %+v", versions)
	}
}

func TestCopyKeepsEncryptionAndClass(t *testing.T) {
	source := minio.ObjectInfo{Metadata: map[string][]string{
		"X-Amz-Server-Side-Encryption": {"aws:kms"}, "X-Amz-Server-Side-Encryption-Aws-Kms-Key-Id": {"theirs"}, "X-Amz-Storage-Class": {"STANDARD_IA"},
	}}
	for options, want := range map[s3.ObjectOptions][3]string{
		{}:                                      {"aws:kms", "theirs", "STANDARD_IA"},
		{Encryption: "aws:kms", KMSKey: "ours"}: {"aws:kms", "ours", "STANDARD_IA"},
		{Encryption: "AES256", StorageClass: "GLACIER_IR"}: {"AES256", "", "GLACIER_IR"},
	} {
		h := s3.CopyHeaders(options, source)
		if got := [3]string{h.Get("X-Amz-Server-Side-Encryption"), h.Get("X-Amz-Server-Side-Encryption-Aws-Kms-Key-Id"), h.Get("X-Amz-Storage-Class")}; got != want {
			t.Errorf("with %+v a copy gets %q, want %q", options, got, want)
		}
	}
}
