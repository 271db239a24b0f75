package storage_test

import (
	"strings"
	"testing"

	"chunkline/storage"
	"chunkline/storage/dir"
	"chunkline/storage/s3"
	"chunkline/storage/storagetest"
)

func open(t *testing.T, url string) storage.Store {
	if strings.HasPrefix(url, "file:") {
		return storagetest.Must(dir.Open(url))(t)
	}
	return storagetest.Must(s3.Open(url, s3.Config{Endpoint: "http://127.0.0.1:1"}))(t)
}

func TestStagingLiesApartOrBelowTheReservedName(t *testing.T) {
	const refused, within, apart = "refused", "within", "apart"
	for dest, cases := range map[string]map[string]string{
		"file:///d": {"file:///d": refused, "file:///d/stage": refused, "file:///d/.chunkline/s": within, "file:///data": apart, "s3://files": apart},
		"s3://files/a": {
			"s3://files/a": refused, "s3://files/a/b": refused, "s3://files/a/.chunkline": within,
			"s3://files/ab": apart, "s3://files": apart, "s3://other/a": apart, "file:///a": apart,
		},
	} {
		for staging, want := range cases {
			stores, err := storage.NewStores(open(t, dest), open(t, staging))
			if (err != nil) != (want == refused) || err == nil && (stores.Together() != (want == within) || stores.StagingURL() != staging) {
				t.Errorf("staging in %s for %s gives %+v, %v, want it %s", staging, dest, stores, err, want)
			}
		}
	}
}

// The ledger keeps these URLs, and refuses a worker with others.
func TestDefaultStaging(t *testing.T) {
	for dest, want := range map[string]string{
		"file:///d/": "file:///d/.chunkline/staging", "s3://files": "s3://files/.chunkline", "s3://files/a/": "s3://files/a/.chunkline",
	} {
		if got := storagetest.Must(storage.NewStores(open(t, dest), nil))(t).StagingURL(); got != want {
			t.Errorf("%s stages in %s, want %s", dest, got, want)
		}
	}
}
