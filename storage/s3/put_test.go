package s3_test

import (
	"bytes"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"chunkline/storage"
)

// skewedStore has a clock of its own, which moves only when it is told to. It
// checks a presigned write's dates as S3 does.
type skewedStore struct {
	now    atomic.Pointer[time.Time]
	writes atomic.Int32
}

func (s *skewedStore) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	now, query := *s.now.Load(), r.URL.Query()
	w.Header().Set("Date", now.UTC().Format(http.TimeFormat))
	if r.Method == http.MethodHead {
		w.WriteHeader(http.StatusNotFound)
		return
	}
	if r.Method != http.MethodPut {
		fmt.Fprint(w, "<ListBucketResult></ListBucketResult>")
		return
	}
	signed, _ := time.Parse("20060102T150405Z", query.Get("X-Amz-Date"))
	valid, _ := time.ParseDuration(query.Get("X-Amz-Expires") + "s")
	if !now.Before(signed.Add(valid)) || now.Before(signed.Add(-15*time.Minute)) ||
		!strings.Contains(query.Get("X-Amz-SignedHeaders"), "if-none-match") {
		answer(http.StatusForbidden, "AccessDenied")(w, r)
		return
	}
	s.writes.Add(1)
}

func TestPutExpiresByTheStoresClock(t *testing.T) {
	for _, skew := range []time.Duration{-48 * time.Hour, -10 * time.Minute, 10 * time.Minute, 48 * time.Hour} {
		t.Run(skew.String(), func(t *testing.T) {
			store, start := &skewedStore{}, time.Now().Add(skew)
			store.now.Store(&start)
			server := httptest.NewServer(store)
			defer server.Close()
			dest, v := connect(t, mockURL, server.URL, "access", mockSecret), newVersion("a", 1, 100)
			w := v.Write(nil)
			began := time.Now()
			timely, late := must(dest.Prepare(t.Context(), w))(t), must(dest.Prepare(t.Context(), w))(t)
			prepared := start.Add(time.Since(began))

			store.now.Store(new(start.Add(w.Within - 2*time.Second)))
			check(t, timely(t.Context(), bytes.NewReader(v.Data)))
			store.now.Store(new(prepared.Add(w.Within)))
			wantKind(t, late(t.Context(), bytes.NewReader(v.Data)), storage.Unavailable)
			if n := store.writes.Load(); n != 1 {
				t.Errorf("%d writes landed, want 1", n)
			}
		})
	}
}

func TestNoPutWithoutTheStoresClock(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header()["Date"] = nil
		fmt.Fprint(w, "<ListBucketResult></ListBucketResult>")
	}))
	defer server.Close()
	_, err := connect(t, mockURL, server.URL, "access", mockSecret).Prepare(t.Context(), newVersion("a", 1, 1).Write(nil))
	wantKind(t, err, storage.Unavailable)
}
