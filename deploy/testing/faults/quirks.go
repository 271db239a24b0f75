package faults

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"html"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
)

// Quirks are the ways in which other S3 stores depart from a sound one.
type Quirks struct {
	IgnoreCRC       []Op // on these kinds of write; OpPut includes segments
	HideCRC         bool // a stat does not tell an object's CRC, as on SeaweedFS
	IgnoreMD5       bool
	RejectCRC       bool // a request that has one is invalid
	RejectBothSums  bool // one that has both a CRC and Content-MD5 is invalid
	IgnoreCondition bool // as Garage and Google's XML API do
	RejectCondition bool // with NotImplemented, as Backblaze B2 does
	UnquotedIfMatch bool // an ETag in quotes never matches, as in some versions of Ceph RGW
	IgnoreExpiry    bool
	IgnoreAbort     bool // it answers that the upload is aborted, and keeps it
	RejectEmptyPart bool // as Garage does
	// OpaqueETags gives parts ETags that are not their MD5, as encryption with a KMS key does.
	OpaqueETags bool
	// RequesterPays denies a request that does not offer to pay, as AWS does to all but the bucket's owner.
	RequesterPays bool
	// AliasUploads lists an upload under a new id each time, as Cloudflare R2 does. Every such id works.
	AliasUploads bool
	// SilentEncoding percent-encodes the keys in a listing of uploads and does not say so, as Ceph RGW does.
	SilentEncoding bool
	// NoKeyForNoUpload answers NoSuchKey for an upload that is gone, as Ceph RGW does.
	NoKeyForNoUpload bool
	// DeleteVoidsUploads lets Complete answer 200 and make no object, if the key was deleted while
	// the upload was open, as AWS may.
	DeleteVoidsUploads bool
	// Deny picks the requests that the policy forbids.
	Deny func(method string, r Request) bool
}

// Imitation is a sound store made to behave like another, behind a gateway that calls itself
// nginx. It signs each request anew, since it changes signed headers, and checks no signature
// but for its expiry.
type Imitation struct {
	*httptest.Server
	quirks  Quirks
	keys    aws.Credentials
	region  string
	proxy   *httputil.ReverseProxy
	base    *http.Transport
	uploads uploadBook
}

// Imitate starts an imitation before the store at an http:// endpoint.
func Imitate(endpoint, accessKey, secretKey, region string, q Quirks) (*Imitation, error) {
	store, err := url.Parse(endpoint)
	if err != nil {
		return nil, fmt.Errorf("imitate a store: %w", err)
	}
	m := &Imitation{
		quirks: q, keys: aws.Credentials{AccessKeyID: accessKey, SecretAccessKey: secretKey}, region: region,
		base:    &http.Transport{DisableCompression: true, DisableKeepAlives: true, ExpectContinueTimeout: time.Minute},
		uploads: uploadBook{deletes: map[string]int{}, opened: map[string]int{}},
	}
	m.proxy = &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(store) }, Transport: m, ModifyResponse: m.alter,
		ErrorHandler: func(http.ResponseWriter, *http.Request, error) { panic(http.ErrAbortHandler) },
	}
	m.Server = httptest.NewServer(http.HandlerFunc(m.serve))
	return m, nil
}

const (
	headerCRC  = "X-Amz-Checksum-Crc64nvme"
	aliasMark  = "~alias~"
	opaqueMark = "opaque-"
)

func (m *Imitation) serve(w http.ResponseWriter, r *http.Request) {
	// The whole body comes first, so that no answer meets a client that is still sending.
	body, err := io.ReadAll(r.Body)
	if err != nil {
		panic(http.ErrAbortHandler)
	}
	r.Body = io.NopCloser(bytes.NewReader(body))
	if status, code := m.refusal(r); status != 0 {
		w.Header().Set("Server", "nginx")
		w.WriteHeader(status)
		fmt.Fprintf(w, "<Error><Code>%s</Code><Message>Refused by the imitation.</Message></Error>", code)
		return
	}
	if m.quirks.IgnoreAbort && r.Method == http.MethodDelete && r.URL.Query().Has("uploadId") {
		w.WriteHeader(http.StatusNoContent)
		return
	}
	m.adapt(r)
	m.proxy.ServeHTTP(w, r)
}

func (m *Imitation) refusal(r *http.Request) (status int, code string) {
	q, h, query := m.quirks, r.Header, r.URL.Query()
	signed, undated := time.Parse("20060102T150405Z", query.Get("X-Amz-Date"))
	seconds, _ := strconv.Atoi(query.Get("X-Amz-Expires"))
	switch {
	case q.Deny != nil && q.Deny(r.Method, classify(r)),
		q.RequesterPays && h.Get("X-Amz-Request-Payer") != "requester",
		undated == nil && !q.IgnoreExpiry && time.Since(signed) >= time.Duration(seconds)*time.Second:
		return http.StatusForbidden, "AccessDenied"
	case q.RejectCRC && h.Get(headerCRC)+h.Get("X-Amz-Checksum-Algorithm") != "",
		q.RejectEmptyPart && query.Has("partNumber") && r.ContentLength == 0,
		q.RejectBothSums && h.Get(headerCRC) != "" && h.Get("Content-Md5") != "":
		return http.StatusBadRequest, "InvalidRequest"
	case q.RejectCondition && h.Get("If-Match")+h.Get("If-None-Match") != "":
		return http.StatusNotImplemented, "NotImplemented"
	case q.UnquotedIfMatch && strings.HasPrefix(h.Get("If-Match"), `"`):
		return http.StatusPreconditionFailed, "PreconditionFailed"
	}
	return 0, ""
}

// adapt takes from a request what the imitated store would not heed.
func (m *Imitation) adapt(r *http.Request) {
	query := r.URL.Query()
	for name := range query {
		if strings.HasPrefix(name, "X-Amz-") {
			query.Del(name)
		}
	}
	if id, _, aliased := strings.Cut(query.Get("uploadId"), aliasMark); aliased {
		query.Set("uploadId", id)
	}
	r.URL.RawQuery = query.Encode()

	kind := OpPut
	if query.Has("uploadId") || query.Has("uploads") {
		kind = OpUploadPart
	}
	if slices.Contains(m.quirks.IgnoreCRC, kind) {
		for _, name := range []string{headerCRC, "X-Amz-Checksum-Algorithm", "X-Amz-Checksum-Type"} {
			r.Header.Del(name)
		}
		if r.Method == http.MethodPost {
			r.Body, r.ContentLength = without(r.Body, partCRC)
		}
	}
	if m.quirks.OpaqueETags && r.Method == http.MethodPost {
		r.Body, r.ContentLength = without(r.Body, regexp.MustCompile(opaqueMark))
	}
	if m.quirks.IgnoreMD5 && r.Method == http.MethodPut {
		r.Header.Del("Content-Md5")
	}
	if m.quirks.IgnoreCondition {
		r.Header.Del("If-Match")
		r.Header.Del("If-None-Match")
	}
}

var (
	md5Sum     = regexp.MustCompile(`[0-9a-f]{32}`)
	listedETag = regexp.MustCompile(`<ETag>[^<]*</ETag>`)
	partCRC    = regexp.MustCompile(`<ChecksumCRC64NVME>[^<]*</ChecksumCRC64NVME>`)
	uploadID   = regexp.MustCompile(`<UploadId>([^<]*)</UploadId>`)
)

// without edits a body that is in memory.
func without(body io.Reader, unwanted *regexp.Regexp) (io.ReadCloser, int64) {
	text, _ := io.ReadAll(body) // it cannot fail
	text = unwanted.ReplaceAll(text, nil)
	return io.NopCloser(bytes.NewReader(text)), int64(len(text))
}

// RoundTrip signs a request and sends it to the sound store.
func (m *Imitation) RoundTrip(r *http.Request) (*http.Response, error) {
	request := classify(r)
	voided := m.quirks.DeleteVoidsUploads && m.uploads.voids(request)
	if voided {
		r.Method, r.Body, r.ContentLength = http.MethodDelete, nil, 0
	}
	const unsigned = "UNSIGNED-PAYLOAD"
	r.Header.Del("Authorization")
	r.Header.Set("X-Amz-Content-Sha256", unsigned)
	signer := v4.NewSigner(func(o *v4.SignerOptions) { o.DisableURIPathEscaping = true })
	if err := signer.SignHTTP(r.Context(), m.keys, r, unsigned, "s3", m.region, time.Now()); err != nil {
		return nil, err
	}
	if r.ContentLength > 0 { // or a refusal of the headers would break the write, and be lost
		r.Header.Set("Expect", "100-continue")
	}
	response, err := m.base.RoundTrip(r)
	if err == nil && voided {
		response.StatusCode = http.StatusOK
		setBody(response, fmt.Appendf(nil, "<CompleteMultipartUploadResult><Bucket>%s</Bucket></CompleteMultipartUploadResult>", request.Bucket))
	}
	return response, err
}

func (m *Imitation) alter(r *http.Response) error {
	r.Header.Set("Server", "nginx")
	if m.quirks.HideCRC {
		r.Header.Del(headerCRC)
	}
	if query := r.Request.URL.Query(); !query.Has("uploads") && !query.Has("uploadId") {
		return nil
	}
	text, err := io.ReadAll(r.Body)
	if m.quirks.OpaqueETags {
		r.Header.Set("ETag", md5Sum.ReplaceAllString(r.Header.Get("ETag"), opaqueMark+"$0"))
		text = listedETag.ReplaceAllFunc(text, func(etag []byte) []byte { return md5Sum.ReplaceAll(etag, []byte(opaqueMark+"$0")) })
	}
	if m.quirks.NoKeyForNoUpload {
		text = bytes.Replace(text, []byte("<Code>NoSuchUpload<"), []byte("<Code>NoSuchKey<"), 1)
	}
	switch id := uploadID.FindSubmatch(text); {
	case id == nil || !r.Request.URL.Query().Has("uploads"):
	case r.Request.Method == http.MethodPost:
		m.uploads.open(classify(r.Request).Key, string(id[1]))
	case m.quirks.AliasUploads:
		text = uploadID.ReplaceAll(text, []byte("<UploadId>${1}"+aliasMark+rand.Text()+"</UploadId>"))
	case m.quirks.SilentEncoding:
		text = encodeSilently(text)
	}
	setBody(r, text)
	return err
}

func setBody(r *http.Response, text []byte) {
	r.Body.Close()
	r.Body, r.ContentLength = io.NopCloser(bytes.NewReader(text)), int64(len(text))
	r.Header.Set("Content-Length", strconv.Itoa(len(text)))
}

// uploadBook knows which uploads had their key deleted while they were open.
type uploadBook struct {
	mu      sync.Mutex
	deletes map[string]int // by key
	opened  map[string]int // by upload id: the deletes of its key until then
}

func (b *uploadBook) open(key, id string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.opened[id] = b.deletes[key]
}

// voids notes a request, and reports whether it completes such an upload.
func (b *uploadBook) voids(r Request) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if r.Op == OpDelete {
		b.deletes[r.Key]++
	}
	return r.Op == OpComplete && b.deletes[r.Key] > b.opened[r.UploadID]
}

var listedKey = regexp.MustCompile(`<Key>([^<]*)</Key>`)

// encodeSilently returns a listing of uploads whose keys are encoded, with no word of that.
func encodeSilently(listing []byte) []byte {
	if before, after, encoded := bytes.Cut(listing, []byte("<EncodingType>url</EncodingType>")); encoded {
		return append(before, after...)
	}
	return listedKey.ReplaceAllFunc(listing, func(element []byte) []byte {
		key := html.UnescapeString(string(listedKey.FindSubmatch(element)[1]))
		return []byte("<Key>" + url.QueryEscape(key) + "</Key>")
	})
}
