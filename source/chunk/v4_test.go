package chunk_test

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"maps"
	"os"
	"slices"
	"testing"

	"chunkline/source/chunk"
)

type vectorsV4 struct {
	Base  string
	Valid []struct {
		hexVector
		Content string
	}
	Invalid []hexVector
}

func loadV4(tb testing.TB) (v vectorsV4) {
	tb.Helper()
	data, err := os.ReadFile("testdata/v4.json")
	if err = errors.Join(err, json.Unmarshal(data, &v)); err != nil || len(v.Valid) == 0 || len(v.Invalid) == 0 {
		tb.Fatal("the vectors are missing:", err)
	}
	return v
}

var withRecipes = chunk.Decoder{References: true, Addressed: true, Recipes: true}

// fill returns a chunk's buffer with the base's bytes in their places.
func fill(f chunk.Formula, base []byte) []byte {
	value := make([]byte, f.Size)
	for _, c := range f.Copies() {
		copy(value[c.At:c.At+c.Size], base[min(c.From, int64(len(base))):])
	}
	return value
}

func TestRecipesDecodeResolveAndEncode(t *testing.T) {
	vectors := loadV4(t)
	for _, v := range vectors.Valid {
		t.Run(v.Why, func(t *testing.T) {
			r, err := withRecipes.Decode(v.Headers.list(), v.Value)
			if err != nil {
				t.Fatal(err)
			}
			var content, value []byte
			for f := range r.Formulas(r.Index) {
				c, ok := f.Resolve(fill(f, []byte(vectors.Base)))
				if !ok || c.Base != nil || c.Last != (r.Last && f.Index == r.Index+r.Count-1) {
					t.Fatalf("chunk %d is %+v, %v", f.Index, c, ok)
				}
				if _, ok := f.Resolve(fill(f, nil)); ok && len(f.Copies()) > 0 {
					t.Errorf("chunk %d is resolved from another base", f.Index)
				}
				content = append(content, c.Value...)
				value = chunk.AppendFormula(value, c.Value, sha256.Sum256(c.Value), f.Copies())
			}
			if string(content) != v.Content {
				t.Errorf("it stands for %q", content)
			}
			if encoded := setOf(r.Headers()); !maps.Equal(encoded, v.Headers) || !bytes.Equal(value, v.Value) {
				t.Errorf("it is encoded as %v, %s", encoded, hex.EncodeToString(value))
			}
			if _, err := latest.Decode(v.Headers.list(), v.Value); err == nil {
				t.Error("a reader of version 3 takes it")
			}
		})
	}
}

func TestInvalidRecipes(t *testing.T) {
	for _, v := range loadV4(t).Invalid {
		_, err := withRecipes.Decode(v.Headers.list(), v.Value)
		if fault, ok := errors.AsType[*chunk.Error](err); !ok || fault.Header != v.Blames || fault.Generation == nil {
			t.Errorf("%s: got %v, want %s blamed", v.Why, err, v.Blames)
		}
	}
}

func TestFormulasKeepToTheLimits(t *testing.T) {
	base := bytes.Repeat([]byte("0123456789abcdef"), 64)
	var continuing, scattered []chunk.Copy
	for at := int64(0); at < int64(len(base)); at += 16 {
		continuing, scattered = append(continuing, chunk.Copy{At: at, From: at, Size: 16}), append(scattered, chunk.Copy{At: at, Size: 16})
	}
	r, err := withRecipes.Decode(loadV4(t).Valid[0].Headers.list(), loadV4(t).Valid[0].Value)
	if err != nil {
		t.Fatal(err)
	}
	r.ChunkSize, r.Size, r.Last, r.Count = int64(len(base)), chunk.UnknownSize, false, 1
	for want, copies := range map[int][]chunk.Copy{0: nil, 1: continuing, 10: scattered} {
		r.Value = chunk.AppendFormula(nil, base, sha256.Sum256(base), copies)
		r.CRC = chunk.Checksum(r.Value)
		decoded, err := withRecipes.Decode(r.Headers(), r.Value)
		if size := chunk.FormulaSize(r.ChunkSize, copies); err != nil || size != int64(len(r.Value)) {
			t.Fatalf("a formula of %d bytes was to have %d: %v", len(r.Value), size, err)
		}
		f := slices.Collect(decoded.Formulas(0))[0]
		if _, ok := f.Resolve(fill(f, base)); !ok || len(f.Copies()) != want {
			t.Errorf("got %d copies, want %d; resolved: %v", len(f.Copies()), want, ok)
		}
	}
	r.Count, r.Value = 200, bytes.Repeat(chunk.AppendFormula(nil, base, sha256.Sum256(base), nil), 200)
	r.CRC = chunk.Checksum(r.Value)
	if _, err := withRecipes.Decode(r.Headers(), r.Value); err == nil {
		t.Errorf("a recipe of %d bytes is valid", len(r.Value))
	}
}

func FuzzDecodeRecipe(f *testing.F) {
	vectors := loadV4(f)
	for _, v := range vectors.Valid {
		r, _ := withRecipes.Decode(v.Headers.list(), v.Value)
		f.Add([]byte(v.Value), r.ChunkSize, r.Index, r.Count, r.Size, r.Last)
	}
	for _, v := range vectors.Invalid {
		f.Add([]byte(v.Value), int64(16), int64(0), int64(1), int64(16), true)
	}
	template, _ := withRecipes.Decode(vectors.Valid[0].Headers.list(), vectors.Valid[0].Value)
	f.Fuzz(func(t *testing.T, value []byte, chunkSize, index, count, size int64, last bool) {
		given := template
		given.Value, given.CRC, given.ChunkSize, given.Index, given.Count, given.Size, given.Last = value, chunk.Checksum(value), chunkSize, index, count, size, last
		r, err := withRecipes.Decode(given.Headers(), value)
		if err != nil {
			if _, ok := errors.AsType[*chunk.Error](err); !ok {
				t.Fatalf("the error is not a *chunk.Error: %v", err)
			}
			return
		}
		next := r.Index
		for formula := range r.Formulas(r.Index) {
			copies, at := formula.Copies(), int64(0)
			if formula.Index != next || formula.Size < 1 || formula.Size > r.ChunkSize || len(copies) > chunk.MaxCopies(formula.Size) {
				t.Fatalf("chunk %d has the formula %+v", next, formula)
			}
			for _, c := range copies {
				if c.At < at || c.Size < 1 || c.At+c.Size > formula.Size || c.From < 0 || c.From+c.Size > chunk.MaxFileSize {
					t.Fatalf("chunk %d has the copies %v", next, copies)
				}
				at = c.At + c.Size
			}
			if next++; formula.Size <= 4096 {
				formula.Resolve(fill(formula, []byte(vectors.Base)))
			}
		}
		if next != r.Index+r.Chunks() {
			t.Fatalf("the formulas of %d chunks from %d end at %d", r.Chunks(), r.Index, next)
		}
	})
}
