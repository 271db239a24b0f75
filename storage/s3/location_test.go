package s3_test

import (
	"strings"
	"testing"

	"chunkline/storage/s3"
)

func TestParseLocation(t *testing.T) {
	for text, want := range map[string]s3.Location{
		"s3://files":            {Bucket: "files"},
		"s3://files/":           {Bucket: "files"},
		"s3://files/a/b/":       {Bucket: "files", Prefix: "a/b/"},
		"s3://files/a%20b?c#d":  {Bucket: "files", Prefix: "a%20b?c#d/"},
		"s3://files/.chunkline": {Bucket: "files", Prefix: ".chunkline/"},
	} {
		if got := must(s3.ParseLocation(text))(t); got != want || got.String() != strings.TrimSuffix(text, "/") {
			t.Errorf("%s is read as %#v and shown as %s", text, got, got)
		}
	}
	for _, text := range []string{"", "files", "/files", "http://files", "s3://", "s3:///a", "s3://a b", "s3://files//a", "s3://files/a/../b", "s3://files/a\n"} {
		if got, err := s3.ParseLocation(text); err == nil {
			t.Errorf("%q is read as %#v", text, got)
		}
	}
}

func TestBadEndpointsAreRefusedWithoutBeingRepeated(t *testing.T) {
	for _, endpoint := range []string{"127.0.0.1:9000", "ftp://127.0.0.1", "http://", "http://127.0.0.1/bucket", "http://key:hidden@127.0.0.1"} {
		if _, err := s3.Open("s3://files", s3.Config{Endpoint: endpoint}); err == nil || strings.Contains(err.Error(), "hidden") {
			t.Errorf("%s gives %v", endpoint, err)
		}
	}
}
