package chunk_test

import (
	"encoding/json"
	"os"
	"testing"

	"chunkline/source/chunk"
)

func TestPathVectors(t *testing.T) {
	data, err := os.ReadFile("testdata/paths.json")
	if err != nil {
		t.Fatal(err)
	}
	var paths struct{ Valid, Invalid []string }
	if err := json.Unmarshal(data, &paths); err != nil || len(paths.Valid) == 0 || len(paths.Invalid) == 0 {
		t.Fatalf("a section of the vectors is empty: %v", err)
	}
	record := load(t).Valid[0]
	for _, path := range paths.Valid {
		record.Headers["file.path"] = path
		if _, err := chunk.Decode(record.Headers.list(), []byte(record.Value)); err != nil {
			t.Errorf("%s: %v", path, err)
		}
	}
	for _, path := range paths.Invalid {
		t.Run(path, func(t *testing.T) {
			record.Headers["file.path"] = path
			if fault := blamed(t, record.Headers.list(), record.Value); fault.Header != "file.path" {
				t.Errorf("got %v", fault)
			}
			if _, ok := chunk.Identify(record.Headers.list()); ok {
				t.Error("the record names a generation")
			}
			// A released worker took this path, so a ledger may hold it.
			if err := chunk.CheckPath(path); err != nil {
				t.Errorf("stored state would not open: the path %v", err)
			}
		})
	}
}
