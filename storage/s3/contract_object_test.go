package s3_test

import (
	"bytes"
	"maps"
	"mime"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/minio/minio-go/v7"

	"chunkline/source/chunk"
	"chunkline/storage"
	"chunkline/storage/s3"
)

func emptyObject(f *fixture) {
	for n, size := range []int{0, 1000, 0, 0} {
		v := newVersion("a", byte(n), size)
		f.publish(v)
		f.wantObject(v)
	}
}

func oddNames(f *fixture) {
	for _, path := range oddPaths {
		single := newVersion(path, 1, 100)
		check(f.T, f.put(single, nil))
		f.wantObject(single)
		multipart := f.upload(newVersion(path, 2, 100))
		// SeaweedFS takes a backslash for a slash, and lists the key so.
		if got := f.uploads(path); !strings.Contains(path, `\`) && !slices.Equal(got, []storage.Upload{multipart.Upload}) {
			f.Errorf("the uploads on %q are %v", path, got)
		}
		check(f.T, f.complete(multipart))
		f.wantObject(multipart.version)
	}
}

// Objects outlive releases, so these headers are a stored format.
func storedMetadata(f *fixture) {
	v := newVersion("a.json", 0, 100)
	v.Created, v.ID = time.Date(2026, 3, 4, 6, 6, 7, 80, time.FixedZone("", 3600)), "Gen_1-x"
	v.ModTime = time.Unix(1_700_000_000, 1200)
	v.Meta = chunk.Metadata{
		"plain": "two words", "empty": "", "script": "日本語", "padded": " a  b ", "lines": "a\r\nb", "word": "=?x?=",
		"content-type": "mine", "chunkline-id": "forged", "chunkline-path": "forged",
		"chunkline-lineage": "forged", "chunkline-content": "1 0000000000000000",
	}
	want := http.Header{
		"Content-Type":                 {"application/json"},
		"X-Amz-Meta-Chunkline":         {"3"},
		"X-Amz-Meta-Chunkline-Path":    {"6025a12236ee54baceb48b335c5a8e54"},
		"X-Amz-Meta-Chunkline-Created": {"2026-03-04T05:06:07.00000008Z"},
		"X-Amz-Meta-Chunkline-Id":      {"Gen_1-x"},
		"X-Amz-Meta-Mtime":             {"1700000000.000001200"},
		"X-Amz-Meta-Content-Type":      {"mine"},
		"X-Amz-Meta-Plain":             {"two words"},
		"X-Amz-Meta-Empty":             {"=?UTF-8?B??="},
		"X-Amz-Meta-Script":            {"=?UTF-8?B?5pel5pys6Kqe?="},
		"X-Amz-Meta-Padded":            {"=?UTF-8?B?IGEgIGIg?="},
		"X-Amz-Meta-Lines":             {"=?UTF-8?B?YQ0KYg==?="},
		"X-Amz-Meta-Word":              {"=?UTF-8?B?PT94Pz0=?="},
	}
	for _, write := range []func() error{
		func() error { return f.complete(f.upload(v)) },
		func() error {
			want.Set("X-Amz-Meta-Chunkline-Content", "100 "+chunk.FormatCRC(chunk.Checksum(v.Data)))
			return f.put(v, nil)
		},
	} {
		check(f.T, write())
		f.wantObject(v)
		if got := f.headers(v.Path); !maps.EqualFunc(got, want, slices.Equal) {
			f.Errorf("the object has the headers\n%q, want\n%q", got, want)
		}
		check(f.T, f.raw.RemoveObject(f.Context(), bucket, f.at.Prefix+v.Path, minio.RemoveObjectOptions{}))
	}

	most := newVersion("most", 1, 100)
	most.Meta = chunk.Metadata{"x": strings.Repeat("語", 341)}
	check(f.T, most.Meta.Check())
	f.publish(most)
	if got := must(new(mime.WordDecoder).DecodeHeader(f.headers("most").Get("X-Amz-Meta-X")))(f.T); got != most.Meta["x"] {
		f.Errorf("the largest legal value came back as %q", got)
	}
}

// headers returns an object's type and metadata as they are on the wire.
func (f *fixture) headers(path string) http.Header {
	url := must(f.raw.PresignedGetObject(f.Context(), bucket, f.at.Prefix+path, time.Minute, nil))(f.T)
	response, err := http.Get(url.String())
	check(f.T, err)
	defer response.Body.Close()
	maps.DeleteFunc(response.Header, func(name string, _ []string) bool {
		return name != "Content-Type" && !strings.HasPrefix(name, "X-Amz-Meta-")
	})
	return response.Header
}

func objectsOfOthers(f *fixture) {
	for path, meta := range map[string]chunk.Metadata{
		"plain":   nil,
		"no-id":   {"chunkline": "1", "chunkline-created": "2026-03-04T05:06:07Z"},
		"no-time": {"chunkline": "1", "chunkline-created": "yesterday", "chunkline-id": "x"},
	} {
		must(f.raw.PutObject(f.Context(), bucket, f.at.Prefix+path, bytes.NewReader([]byte("abc")), 3, minio.PutObjectOptions{UserMetadata: meta}))(f.T)
		if o := f.stat(path); o == nil || o.Generation != nil || o.Size != 3 {
			f.Fatalf("a stat of %s finds %+v, want three bytes of no generation", path, o)
		}
		v := newVersion(path, 1, 100)
		f.publish(v)
		f.wantObject(v)
	}
	f.publish(newVersion("folder/a", 1, 100))
	f.wantNothing("folder")
}

// Wrong settings would hit every path alike, so they must fail no file.
func wrongSettings(f *fixture) {
	check(f.T, f.dest.Probe(f.Context()))
	check(f.T, f.staging.Probe(f.Context()))
	s, v := f.server, newVersion("a", 1, 100)
	for name, dest := range map[string]s3.Store{
		"access key": connect(f.T, f.at.String(), s.Endpoint, "unknown", s.SecretKey),
		"secret key": connect(f.T, f.at.String(), s.Endpoint, s.AccessKey, "mistaken"),
		"bucket":     connect(f.T, "s3://absent", s.Endpoint, s.AccessKey, s.SecretKey),
	} {
		if err := dest.Probe(f.Context()); f.store.name == "Garage" && name != "bucket" {
			// It answers wrong keys with AccessDenied, as it does a forbidden path.
			if !storage.Denied(err) || !s3.Misconfigured(err) {
				f.Errorf("with a wrong %s a probe gives %v (%v)", name, err, storage.KindOf(err))
			}
			continue
		} else if storage.KindOf(err) != storage.Unavailable || !s3.Misconfigured(err) {
			f.Errorf("with a wrong %s a probe gives %v (%v)", name, err, storage.KindOf(err))
		}
		if name == "bucket" {
			continue // a HEAD cannot tell it from a missing key, and SeaweedFS makes it on a write
		}
		_, lookErr := dest.Stat(f.Context(), "a")
		_, createErr := dest.CreateUpload(f.Context(), v.File)
		put, putErr := dest.Prepare(f.Context(), v.Write(nil))
		if putErr == nil {
			putErr = put(f.Context(), bytes.NewReader(v.Data))
		}
		// The embedded store answers an unknown key with 404, which to a HEAD means nothing is there.
		if lookErr != nil || name != "access key" {
			wantKind(f.T, lookErr, storage.Unavailable)
		}
		for _, err := range []error{createErr, putErr} {
			if storage.KindOf(err) != storage.Unavailable || strings.Contains(err.Error(), s.SecretKey) {
				f.Errorf("a wrong %s gives %v (%v)", name, err, storage.KindOf(err))
			}
		}
	}
}
