package storage_test

import (
	"strings"
	"testing"

	"chunkline/storage"
)

func TestParseLocation(t *testing.T) {
	for text, want := range map[string]storage.Location{
		"s3://files":            {Bucket: "files"},
		"s3://files/":           {Bucket: "files"},
		"s3://files/a/b/":       {Bucket: "files", Prefix: "a/b/"},
		"s3://files/a%20b?c#d":  {Bucket: "files", Prefix: "a%20b?c#d/"},
		"s3://files/.chunkline": {Bucket: "files", Prefix: ".chunkline/"},
	} {
		if got := must(storage.ParseLocation(text))(t); got != want || got.String() != strings.TrimSuffix(text, "/") {
			t.Errorf("%s is read as %#v and shown as %s", text, got, got)
		}
	}
	for _, text := range []string{"", "files", "/files", "http://files", "s3://", "s3:///a", "s3://a b", "s3://files//a", "s3://files/a/../b", "s3://files/a\n"} {
		if got, err := storage.ParseLocation(text); err == nil {
			t.Errorf("%q is read as %#v", text, got)
		}
	}
}

func TestLocationContains(t *testing.T) {
	outer := storage.Location{Bucket: "files"}.Folder("a")
	for text, want := range map[string]bool{
		"s3://files/a": true, "s3://files/a/b": true, "s3://files/ab": false, "s3://files": false, "s3://other/a": false,
	} {
		if got := outer.Contains(must(storage.ParseLocation(text))(t)); got != want {
			t.Errorf("%s contains %s: %t", outer, text, got)
		}
	}
}

func TestBadEndpointsAreRefusedWithoutBeingRepeated(t *testing.T) {
	for _, endpoint := range []string{"127.0.0.1:9000", "ftp://127.0.0.1", "http://", "http://127.0.0.1/bucket", "http://key:hidden@127.0.0.1"} {
		if _, err := storage.NewS3(storage.S3Config{Endpoint: endpoint}); err == nil || strings.Contains(err.Error(), "hidden") {
			t.Errorf("%s gives %v", endpoint, err)
		}
	}
}
