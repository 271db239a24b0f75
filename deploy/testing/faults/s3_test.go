package faults_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"
	"go.uber.org/goleak"

	"chunkline/deploy/testing/faults"
	"chunkline/deploy/testing/services"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// rig is a bucket of its own with two clients: one that goes through a proxy and one that does not.
type rig struct {
	ctx             context.Context
	proxy           *faults.S3Proxy
	proxied, direct minio.Core
	content         []byte
}

const bucket = "files"

func newRig(t *testing.T) rig {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	t.Cleanup(cancel)
	store, err := services.StartEmbeddedS3(ctx, t.TempDir())
	check(t, err)
	t.Cleanup(store.Stop)
	check(t, store.CreateBucket(ctx, bucket))
	r := rig{ctx: ctx, content: make([]byte, 1<<20)}
	rand.Read(r.content)
	r.proxy, err = faults.NewS3Proxy(store.Endpoint)
	check(t, err)
	t.Cleanup(r.proxy.Close)
	r.direct.Client, err = store.Client()
	check(t, err)
	r.proxied.Client, err = store.Via(r.proxy.Endpoint()).Client()
	check(t, err)
	return r
}

// always starts a fresh log with one action for every request.
func (r rig) always(action faults.Action) {
	r.proxy.ResetLog()
	r.proxy.SetRule(func(faults.Request) faults.Action { return action })
}

// put sends no checksum and no framing, so the store keeps whatever bytes arrive.
func (r rig) put(ctx context.Context, key string) error {
	_, err := r.proxied.PutObject(ctx, bucket, key, bytes.NewReader(r.content), int64(len(r.content)), "", "",
		minio.PutObjectOptions{DisableContentSha256: true})
	return err
}

func (r rig) get(client minio.Core, key string) ([]byte, error) {
	body, _, _, err := client.GetObject(r.ctx, bucket, key, minio.GetObjectOptions{})
	if err != nil {
		return nil, err
	}
	defer body.Close()
	return io.ReadAll(body)
}

func (r rig) finished(t *testing.T) faults.Exchange {
	t.Helper()
	exchange, err := r.proxy.Await(r.ctx, func(e faults.Exchange) bool { return e.Done })
	check(t, err)
	return exchange
}

func (r rig) flipped(offset int) []byte {
	content := bytes.Clone(r.content)
	content[offset] ^= 0xff
	return content
}

func TestSignedCallsPassAndAreClassified(t *testing.T) {
	r := newRig(t)
	const key = "a b/é+%2F?=&(1)*.bin"
	ctx, client, size := r.ctx, r.proxied, int64(len(r.content))

	check(t, r.put(ctx, key))
	_, err := client.StatObject(ctx, bucket, key, minio.StatObjectOptions{})
	check(t, err)
	_, err = r.get(client, key)
	check(t, err)
	check(t, client.RemoveObject(ctx, bucket, key, minio.RemoveObjectOptions{}))
	upload, err := client.NewMultipartUpload(ctx, bucket, key, minio.PutObjectOptions{})
	check(t, err)
	part, err := client.PutObjectPart(ctx, bucket, key, upload, 3, bytes.NewReader(r.content), size, minio.PutObjectPartOptions{})
	check(t, err)
	_, err = client.ListObjectParts(ctx, bucket, key, upload, 0, 10)
	check(t, err)
	_, err = client.CompleteMultipartUpload(ctx, bucket, key, upload, []minio.CompletePart{{PartNumber: 3, ETag: part.ETag}}, minio.PutObjectOptions{})
	check(t, err)
	second, err := client.NewMultipartUpload(ctx, bucket, key, minio.PutObjectOptions{})
	check(t, err)
	check(t, client.AbortMultipartUpload(ctx, bucket, key, second))
	_, err = client.ListMultipartUploads(ctx, bucket, "", "", "", "", 10)
	check(t, err)
	_, err = client.ListObjectsV2(bucket, "", "", "", "", 10)
	check(t, err)
	results, err := client.RemoveObjectsWithIter(ctx, bucket, slices.Values([]minio.ObjectInfo{{Key: key}}), minio.RemoveObjectsOptions{})
	check(t, err)
	for result := range results {
		check(t, result.Err)
	}
	_, err = client.BucketExists(ctx, bucket)
	check(t, err)

	onKey := []faults.Op{
		faults.OpPut, faults.OpHead, faults.OpGet, faults.OpDelete, faults.OpCreateUpload, faults.OpUploadPart,
		faults.OpListParts, faults.OpComplete, faults.OpCreateUpload, faults.OpAbort,
	}
	want := slices.Concat(onKey, []faults.Op{faults.OpListUploads, faults.OpList, faults.OpBulkDelete, faults.OpOther})
	log := r.proxy.Log()
	if len(log) != len(want) {
		t.Fatalf("logged %d exchanges, want %d", len(log), len(want))
	}
	for i, e := range log {
		if e.Op != want[i] || e.Bucket != bucket || (e.Key == key) != (i < len(onKey)) || !e.Reached || e.Status/100 != 2 {
			t.Errorf("exchange %d is %+v, want a successful %s", i, e, want[i])
		}
	}
	if log[0].RequestBytes != size || log[2].ResponseBytes != size {
		t.Errorf("counted %d bytes put and %d got, want %d", log[0].RequestBytes, log[2].ResponseBytes, size)
	}
	if log[5].Part != 3 || log[5].UploadID != upload {
		t.Errorf("the part is logged as %d of %q", log[5].Part, log[5].UploadID)
	}
	if n := r.proxy.Count(faults.OpCreateUpload); n != 2 {
		t.Errorf("counted %d uploads, want 2", n)
	}
}

func TestFaultsOnAWrite(t *testing.T) {
	r := newRig(t)
	for _, c := range []struct {
		name    string
		action  faults.Action
		fails   bool
		code    string
		reached bool
		stored  []byte
	}{
		{"refuse", faults.Refuse(http.StatusServiceUnavailable, "SlowDown"), true, "SlowDown", false, nil},
		{"cut", faults.Cut(), true, "", false, nil},
		{"truncate", faults.TruncateRequest(1000), true, "", true, nil},
		{"flip", faults.FlipRequest(70_000), false, "", true, r.flipped(70_000)},
		{"flip-beyond-the-end", faults.FlipRequest(1 << 40), false, "", true, r.flipped(len(r.content) - 1)},
		{"drop-reply", faults.DropReply(), true, "", true, r.content},
	} {
		t.Run(c.name, func(t *testing.T) {
			r.always(c.action)
			err := r.put(r.ctx, c.name)
			if (err != nil) != c.fails || minio.ToErrorResponse(err).Code != c.code {
				t.Errorf("the client got %v", err)
			}
			if e := r.finished(t); e.Reached != c.reached || (e.Status == http.StatusOK) != (c.stored != nil) {
				t.Errorf("logged %+v", e)
			}
			if stored, err := r.get(r.direct, c.name); !bytes.Equal(stored, c.stored) {
				t.Errorf("the store holds other bytes than expected: %d of them, %v", len(stored), err)
			}
		})
	}
}

func TestFaultsOnARead(t *testing.T) {
	r := newRig(t)
	check(t, r.put(r.ctx, "key"))

	r.always(faults.TruncateResponse(1000))
	if got, err := r.get(r.proxied, "key"); !errors.Is(err, io.ErrUnexpectedEOF) || !bytes.Equal(got, r.content[:1000]) {
		t.Errorf("a truncated read gave %d bytes and %v", len(got), err)
	}
	r.always(faults.FlipResponse(70_000))
	if got, err := r.get(r.proxied, "key"); err != nil || !bytes.Equal(got, r.flipped(70_000)) {
		t.Errorf("a damaged read does not differ in just that byte: %v", err)
	}
	const delay = 200 * time.Millisecond
	r.always(faults.Delay(delay))
	began := time.Now()
	if got, err := r.get(r.proxied, "key"); err != nil || !bytes.Equal(got, r.content) || time.Since(began) < delay {
		t.Errorf("a delayed read gave %d bytes and %v after %v", len(got), err, time.Since(began))
	}
}

func TestCompleteCanFailWith200(t *testing.T) {
	r := newRig(t)
	r.always(faults.ErrorIn200("InternalError"))
	_, err := r.proxied.CompleteMultipartUpload(r.ctx, bucket, "key", "upload", nil, minio.PutObjectOptions{})
	if code := minio.ToErrorResponse(err).Code; code != "InternalError" || r.finished(t).Reached {
		t.Errorf("the client got %v, and the log is %+v", err, r.proxy.Log())
	}
}

func TestHeldWriteLandsAfterItsClientHasGone(t *testing.T) {
	r := newRig(t)
	gate := faults.NewGate()
	r.always(faults.Hold(gate))
	ctx, giveUp := context.WithCancel(r.ctx)
	go func() {
		<-gate.Arrived()
		giveUp()
	}()
	if err := r.put(ctx, "key"); !errors.Is(err, context.Canceled) {
		t.Fatalf("the client got %v", err)
	}
	if _, err := r.get(r.direct, "key"); minio.ToErrorResponse(err).Code != minio.NoSuchKey {
		t.Fatalf("reading before the release: %v", err)
	}
	gate.Release()
	if e := r.finished(t); e.Status != http.StatusOK || e.Fault != faults.FaultHold {
		t.Fatalf("logged %+v", e)
	}
	if stored, err := r.get(r.direct, "key"); !bytes.Equal(stored, r.content) {
		t.Errorf("the store holds %d bytes, %v", len(stored), err)
	}
}

func TestCloseDropsHeldRequests(t *testing.T) {
	r := newRig(t)
	gate := faults.NewGate()
	r.always(faults.Hold(gate))
	go func() {
		<-gate.Arrived()
		r.proxy.Close()
	}()
	if err := r.put(r.ctx, "key"); err == nil || r.finished(t).Reached {
		t.Errorf("the client got %v, and the log is %+v", err, r.proxy.Log())
	}
}
