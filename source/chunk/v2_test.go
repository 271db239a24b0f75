package chunk_test

import (
	"encoding/hex"
	"encoding/json"
	"errors"
	"maps"
	"os"
	"reflect"
	"slices"
	"testing"

	"chunkline/source/chunk"
)

// hexVector is a record of testdata/v2.json.
type hexVector struct {
	Why, Blames string
	Headers     headerSet
	Value       hexBytes
	Chunks      int64
	After       *chunk.Position
}

type hexBytes []byte

func (b *hexBytes) UnmarshalText(text []byte) (err error) {
	*b, err = hex.AppendDecode(nil, text)
	return err
}

type vectorsV2 struct {
	Base                        string
	References, Version1Markers struct{ Valid, Invalid []hexVector }
}

func loadV2(tb testing.TB) vectorsV2 {
	tb.Helper()
	data, err := os.ReadFile("testdata/v2.json")
	if err != nil {
		tb.Fatal(err)
	}
	var v vectorsV2
	if err := json.Unmarshal(data, &v); err != nil {
		tb.Fatal(err)
	}
	if min(len(v.References.Valid), len(v.References.Invalid), len(v.Version1Markers.Valid), len(v.Version1Markers.Invalid)) == 0 {
		tb.Fatal("a section of the vectors is empty")
	}
	return v
}

var withReferences = chunk.Decoder{References: true}

func TestValidReferencesResolveAndEncode(t *testing.T) {
	vectors := loadV2(t)
	for _, v := range vectors.References.Valid {
		t.Run(v.Why, func(t *testing.T) {
			r, err := withReferences.Decode(v.Headers.list(), v.Value)
			if err != nil || r.Chunks() != v.Chunks || !reflect.DeepEqual(r.After, v.After) {
				t.Fatalf("got %+v, %v", r, err)
			}
			encoded := headerSet{}
			for _, h := range r.Headers() {
				encoded[h.Key] = string(h.Value)
			}
			if !maps.Equal(encoded, v.Headers) {
				t.Errorf("it is encoded as %v", encoded)
			}
			for index := r.Index; index < r.Index+r.Chunks(); index++ {
				offset, size := r.Span(index, 1)
				c, ok := r.Resolve(index, []byte(vectors.Base[offset:offset+size]))
				if _, err := chunk.Decode(c.Headers(), c.Value); !ok || err != nil || c.Last != (offset+size == r.Size) {
					t.Errorf("chunk %d resolves to %+v, %t, %v", index, c, ok, err)
				}
				if _, ok := r.Resolve(index, make([]byte, size)); ok {
					t.Errorf("chunk %d resolves to other bytes too", index)
				}
			}
			if fault := blamed(t, v.Headers.list(), string(v.Value)); fault.Header != "chunkline" {
				t.Errorf("a reader of version 1 says %v", fault)
			}
		})
	}
}

func TestValidMarkersAreVersion1(t *testing.T) {
	for _, v := range loadV2(t).Version1Markers.Valid {
		if r, err := chunk.Decode(v.Headers.list(), v.Value); err != nil || !reflect.DeepEqual(r.After, v.After) {
			t.Errorf("%s: got %+v, %v; want %+v", v.Why, r.After, err, v.After)
		}
	}
}

func TestInvalidReferencesAndMarkers(t *testing.T) {
	vectors := loadV2(t)
	for _, v := range slices.Concat(vectors.References.Invalid, vectors.Version1Markers.Invalid) {
		_, err := withReferences.Decode(v.Headers.list(), v.Value)
		if fault, ok := errors.AsType[*chunk.Error](err); !ok || fault.Header != v.Blames {
			t.Errorf("%s: got %v, want %s blamed", v.Why, err, v.Blames)
		}
	}
}
