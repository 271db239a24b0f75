package s3_test

import (
	"bufio"
	"bytes"
	"net/textproto"
	"os"
	"strings"

	"github.com/minio/minio-go/v7"

	"chunkline/storage"
)

func objectCopiedToAnotherKey(f *fixture) {
	f.publish(newVersion("a", 2, 100))
	var metadata strings.Builder
	check(f.T, f.headers("a").WriteSubset(&metadata, map[string]bool{"Content-Type": true}))
	f.plant(newVersion("b", 2, 100), metadata.String()+"\n")
	if f.headers("b").Get("X-Amz-Meta-Chunkline-Id") == "" {
		f.Fatal("the copy has lost its metadata")
	}
	if o := f.stat("b"); o == nil || o.Generation != nil {
		f.Fatalf("the copy is %+v, want an object of no generation", o)
	}
	older := newVersion("b", 1, 100)
	f.publish(older)
	f.wantObject(older)
}

// plant writes v's bytes with the metadata of a sample.
func (f *fixture) plant(v version, sample string) {
	f.Helper()
	meta := map[string]string{}
	for name, values := range must(textproto.NewReader(bufio.NewReader(strings.NewReader(sample))).ReadMIMEHeader())(f.T) {
		meta[name] = values[0]
	}
	must(f.raw.PutObject(f.Context(), bucket, f.at.Prefix+v.Path, bytes.NewReader(v.Data), int64(len(v.Data)), minio.PutObjectOptions{UserMetadata: meta}))(f.T)
}

func metadataOfEachVersion(f *fixture) {
	v := newVersion("a", 1, 100)
	var sample string
	for _, name := range []string{"object-v1.txt", "object-v2.txt", "object-v3.txt"} {
		sample = string(must(os.ReadFile("testdata/" + name))(f.T))
		f.plant(v, sample)
		f.wantObject(v)
		if got := f.stat("a").Lineage; (got == "camera") != (name == "object-v3.txt") {
			f.Errorf("%s has the lineage %q", name, got)
		}
	}
	// Until version 3 a sender could use its names.
	if f.plant(v, strings.Replace(sample, "Chunkline: 3", "Chunkline: 2", 1)); f.stat("a").Lineage != "" {
		f.Error("a sender's metadata passes for a lineage")
	}

	f.plant(v, strings.Replace(sample, "Chunkline: 3", "Chunkline: 4", 1))
	_, lookErr := f.dest.Stat(f.Context(), "a")
	_, _, openErr := f.dest.Open(f.Context(), "a")
	for _, err := range []error{lookErr, openErr} {
		if wantKind(f.T, err, storage.Refused); !strings.Contains(err.Error(), `version "4"`) || storage.Denied(err) {
			f.Errorf("the refusal is %v", err)
		}
	}
	wantKind(f.T, f.put(newVersion("a", 2, 100), nil), storage.Changed, storage.Refused)
	if got := f.headers("a").Get("X-Amz-Meta-Chunkline"); got != "4" {
		f.Errorf("the object was replaced by one of version %q", got)
	}
}
