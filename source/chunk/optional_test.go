package chunk_test

import (
	"encoding/json"
	"errors"
	"io/fs"
	"maps"
	"os"
	"slices"
	"testing"

	"chunkline/source/chunk"
)

func TestVectorsOfOptionalHeaders(t *testing.T) {
	var vectors struct {
		Valid []struct {
			hexVector
			DirModes      []fs.FileMode
			Lineage       string
			Piped, Spares bool
		}
		Invalid []hexVector
	}
	data, err := os.ReadFile("testdata/v1-optional.json")
	if err = errors.Join(err, json.Unmarshal(data, &vectors)); err != nil || len(vectors.Valid) == 0 || len(vectors.Invalid) == 0 {
		t.Fatalf("the vectors are incomplete: %v", err)
	}
	for _, v := range vectors.Valid {
		r, err := chunk.Decode(v.Headers.list(), v.Value)
		if err != nil || !slices.Equal(r.DirModes, v.DirModes) || r.Lineage != v.Lineage || r.Piped != v.Piped || r.Spares != v.Spares {
			t.Fatalf("%s: got %+v, %v", v.Why, r, err)
		}
		if encoded := setOf(r.Headers()); !maps.Equal(encoded, v.Headers) {
			t.Errorf("%s is encoded as %v", v.Why, encoded)
		}
	}
	for _, v := range vectors.Invalid {
		_, err := chunk.Decode(v.Headers.list(), v.Value)
		if fault, ok := errors.AsType[*chunk.Error](err); !ok || fault.Header != v.Blames {
			t.Errorf("%s: got %v, want %s blamed", v.Why, err, v.Blames)
		}
	}
}
