package s3_test

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"chunkline/deploy/testing/services"
	"chunkline/storage"
	"chunkline/storage/s3"
)

const mockSecret = "secret-of-the-mock"

const mockURL = "s3://mock"

// mockStore answers probes and the checks that precede a write itself, and all else with handler.
func mockStore(t *testing.T, handler http.HandlerFunc) s3.Store {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body) // a short body is the client's failure
		switch query := r.URL.Query(); {
		case query.Get("prefix") == ".probe/":
			fmt.Fprint(w, "<ListBucketResult></ListBucketResult>")
		case r.Method == http.MethodHead && r.URL.Path == "/mock/new":
			w.WriteHeader(http.StatusNotFound)
		case r.Method == http.MethodGet && query.Get("uploadId") == "full":
			fmt.Fprint(w, "<ListPartsResult><Part><PartNumber>1</PartNumber><ETag>e</ETag></Part></ListPartsResult>")
		default:
			handler(w, r)
		}
	}))
	t.Cleanup(server.Close)
	return connect(t, mockURL, server.URL, "access", mockSecret)
}

func answer(status int, code string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
		if code == "" {
			fmt.Fprint(w, "<html><body>a gateway's page</body></html>")
			return
		}
		fmt.Fprintf(w, "<Error><Code>%s</Code><Message>the store's reason</Message></Error>", code)
	}
}

// everyCall makes each kind of request once, and yields its error.
func everyCall(t *testing.T, dest s3.Store) map[string]error {
	ctx, staging := t.Context(), dest.Staging("")
	v, u := newVersion("new", 1, 100), storage.Upload{Path: "a", ID: "u"}
	errs := map[string]error{
		"Complete": dest.Complete(ctx, storage.Upload{Path: "a", ID: "full"}, []storage.Part{{Number: 1, ETag: "e"}}, 0),
		"Abort":    dest.Abort(ctx, u),
		"Put":      staging.Put(ctx, "s", content(v.Data)),
		"Remove":   staging.Remove(ctx, []string{"s"}),
	}
	_, errs["Stat"] = dest.Stat(ctx, "a")
	_, errs["CreateUpload"] = dest.CreateUpload(ctx, v.File)
	_, errs["PutPart"] = dest.PutPart(ctx, u, 1, content(v.Data))
	_, errs["Parts"] = dest.Parts(ctx, u)
	_, errs["Uploads"] = dest.Uploads(ctx, "a")
	_, errs["Read"] = staging.Read(ctx, "s", 0, 1)
	_, errs["List"] = staging.List(ctx, "", 1)
	put, err := dest.Prepare(ctx, v.Write(nil))
	if err == nil {
		err = put(ctx, bytes.NewReader(v.Data))
	}
	errs["Prepare"] = err
	return errs
}

func wantEverywhere(t *testing.T, store s3.Store, want storage.Kind, reason string) {
	t.Helper()
	for call, err := range everyCall(t, store) {
		if err == nil || storage.KindOf(err) != want || !strings.Contains(err.Error(), reason) {
			t.Errorf("%s gives %v (%v), want %v and %q", call, err, storage.KindOf(err), want, reason)
		} else if text := fmt.Sprintf("%+v", err); strings.Contains(text, mockSecret) || strings.Contains(text, "X-Amz-") {
			t.Errorf("%s gives away a signature or a secret: %s", call, text)
		}
	}
}

func TestOutagesAreToldFromRefusals(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		status int
		code   string
		want   storage.Kind
	}{
		{403, "AccessDenied", storage.Refused},
		{400, "KeyTooLongError", storage.Refused},
		{400, "ExpiredToken", storage.Unavailable},
		{403, "RequestTimeTooSkewed", storage.Unavailable},
		{403, "QuotaExceeded", storage.Unavailable},
		{400, "RequestTimeout", storage.Unavailable},
		{429, "TooManyRequests", storage.Unavailable},
		{503, "SlowDown", storage.Unavailable},
		{507, "XMinioStorageFull", storage.Unavailable},
		{500, "InternalError", storage.Unknown},
		{502, "", storage.Unknown},
		{503, "", storage.Unknown},
		{504, "", storage.Unknown},
	} {
		t.Run(fmt.Sprint(c.status, c.code), func(t *testing.T) {
			t.Parallel()
			store := mockStore(t, answer(c.status, c.code))
			if c.status/100 != 5 && c.status != http.StatusTooManyRequests {
				wantEverywhere(t, store, c.want, "the store's reason")
				return
			}
			for call, err := range everyCall(t, store) {
				// The answer to a HEAD has no body to name a code.
				if kind := storage.KindOf(err); err == nil || kind != c.want && (call != "Stat" || kind != storage.Unknown) {
					t.Errorf("%s gives %v (%v), want %v", call, err, kind, c.want)
				}
			}
		})
	}
}

// A gateway that has lost its route answers 404 or 403 to everything. That says
// nothing about a path, a segment or an upload.
func TestAGatewaysPageIsAnOutage(t *testing.T) {
	t.Parallel()
	for _, status := range []int{http.StatusNotFound, http.StatusForbidden, http.StatusBadRequest} {
		for call, err := range everyCall(t, mockStore(t, answer(status, ""))) {
			if call == "Stat" && status == http.StatusNotFound {
				continue // with no body it is just what a store says of a missing key
			}
			if storage.KindOf(err) != storage.Unavailable {
				t.Errorf("on a page with status %d, %s gives %v (%v)", status, call, err, storage.KindOf(err))
			}
		}
	}
}

func TestAStoreThatIsDownIsUnavailable(t *testing.T) {
	t.Parallel()
	store := connect(t, mockURL, "http://"+must(services.FreeAddr())(t), "access", mockSecret)
	wantEverywhere(t, store, storage.Unavailable, "refused")
	if err := store.Probe(t.Context()); err == nil || s3.Misconfigured(err) {
		t.Errorf("a probe gives %v, want a failure that waiting may fix", err)
	}
}

func TestALostReplyIsUnknownAndNamesNoURL(t *testing.T) {
	t.Parallel()
	wantEverywhere(t, mockStore(t, func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }), storage.Unknown, "")
}

func TestAnErrorInA200IsNoSuccess(t *testing.T) {
	t.Parallel()
	for call, err := range everyCall(t, mockStore(t, answer(http.StatusOK, "InternalError"))) {
		// To a read, the body is the segment, whose CRC the caller checks.
		if call != "Read" && (err == nil || storage.KindOf(err) != storage.Unknown) {
			t.Errorf("%s gives %v (%v), want an unknown outcome", call, err, storage.KindOf(err))
		}
	}
}
