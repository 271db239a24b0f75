package s3_test

import (
	"bytes"
	"fmt"
	"net/http"
	"sync"
	"testing"

	"chunkline/storage"
)

func TestNoRequestFollowsAFailedConditionOnMinIOsConnection(t *testing.T) {
	var closing sync.Map // the client's addresses of the connections that MinIO would close
	dest := mockStore(t, func(w http.ResponseWriter, r *http.Request) {
		if _, closed := closing.Load(r.RemoteAddr); closed {
			panic(http.ErrAbortHandler)
		}
		if w.Header().Set("Server", "MinIO"); r.Method == http.MethodPost {
			fmt.Fprint(w, "<InitiateMultipartUploadResult><UploadId>u</UploadId></InitiateMultipartUploadResult>")
			return
		}
		closing.Store(r.RemoteAddr, true)
		answer(http.StatusPreconditionFailed, "PreconditionFailed")(w, r)
	})
	v := newVersion("new", 1, 100)
	put := must(dest.Prepare(t.Context(), v.Write(nil)))(t)
	if err := put(t.Context(), bytes.NewReader(v.Data)); storage.KindOf(err) != storage.Changed {
		t.Fatalf("the PUT returns %v, want a failed condition", err)
	}
	if _, err := dest.CreateUpload(t.Context(), v.File); err != nil {
		t.Errorf("the next request fails: %v", err)
	}
}
