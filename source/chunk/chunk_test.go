package chunk_test

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"io/fs"
	"maps"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"chunkline/source/chunk"
)

type headerSet map[string]string

func (s headerSet) list() []chunk.Header {
	var headers []chunk.Header
	for _, key := range slices.Sorted(maps.Keys(s)) {
		headers = append(headers, chunk.Header{Key: key, Value: []byte(s[key])})
	}
	return headers
}

type vector struct {
	Why, Key, Value, Blames string
	Headers                 headerSet
	Index                   *int64
}

type vectors struct {
	Files []struct {
		Path, Content string
		Records       []vector
	}
	Valid, Invalid []vector
}

func load(tb testing.TB) vectors {
	tb.Helper()
	data, err := os.ReadFile("testdata/v1.json")
	if err != nil {
		tb.Fatal(err)
	}
	var v vectors
	if err := json.Unmarshal(data, &v); err != nil {
		tb.Fatal(err)
	}
	if len(v.Files) == 0 || len(v.Valid) == 0 || len(v.Invalid) == 0 {
		tb.Fatal("a section of the vectors is empty")
	}
	return v
}

func TestVectorFilesEncodeAndDecode(t *testing.T) {
	for _, file := range load(t).Files {
		t.Run(file.Path, func(t *testing.T) {
			var sum chunk.Sum
			for i, want := range file.Records {
				r := chunk.Record{Index: int64(i), Value: []byte(want.Value), Last: i == len(file.Records)-1}
				r.Generation = chunk.Generation{Path: file.Path, ID: "g1", Created: time.Date(2026, 1, 2, 3, 4, 5, 6, time.UTC)}
				r.Size, r.CRC = chunk.UnknownSize, chunk.Checksum(r.Value)
				sum.Add(r.CRC, int64(len(r.Value)))
				if r.Last {
					digest := sha256.Sum256([]byte(file.Content))
					r.Size, r.FileCRC, r.SHA256 = sum.Size, sum.CRC, digest[:]
				}
				decoded, err := chunk.Decode(want.Headers.list(), []byte(want.Value))
				if err != nil {
					t.Fatal(err)
				}
				r.ChunkSize = decoded.ChunkSize
				if !reflect.DeepEqual(decoded, r) {
					t.Errorf("decoded %+v, want %+v", decoded, r)
				}
				got := headerSet{}
				for _, h := range r.Headers() {
					got[h.Key] = string(h.Value)
				}
				if !maps.Equal(got, want.Headers) || string(r.Key()) != want.Key {
					t.Errorf("encoded %s %v, want %s %v", r.Key(), got, want.Key, want.Headers)
				}
			}
		})
	}
}

func TestValidVectors(t *testing.T) {
	for _, v := range load(t).Valid {
		r, err := chunk.Decode(v.Headers.list(), []byte(v.Value))
		if err != nil {
			t.Errorf("%s: %v", v.Why, err)
		}
		if v.Index != nil && r.Index != *v.Index {
			t.Errorf("%s: index %d, want %d", v.Why, r.Index, *v.Index)
		}
		if r.Cancel != v.Headers["file.cancel"] {
			t.Errorf("%s: cancelled for %q", v.Why, r.Cancel)
		}
	}
}

func blamed(t *testing.T, headers []chunk.Header, value string) *chunk.Error {
	t.Helper()
	_, err := chunk.Decode(headers, []byte(value))
	fault, ok := errors.AsType[*chunk.Error](err)
	if !ok {
		t.Fatalf("got %v, want a *chunk.Error", err)
	}
	return fault
}

func TestInvalidVectors(t *testing.T) {
	for _, v := range load(t).Invalid {
		t.Run(v.Why, func(t *testing.T) {
			if fault := blamed(t, v.Headers.list(), v.Value); fault.Header != v.Blames {
				t.Errorf("%v, want %s blamed", fault, v.Blames)
			}
		})
	}
}

func TestFaultsBeyondTheVectors(t *testing.T) {
	good := load(t).Valid[0]
	for _, c := range []struct{ header, value, blames string }{
		{"file.path", ".chunkline", ""},
		{"file.path", "a/", ""},
		{"file.path", "a\xffb", ""},
		{"file.path", "a\u0085b", ""},
		{"file.path", strings.Repeat("a", 256), ""},
		{"file.path", strings.Repeat("a/", 512) + "a", ""},
		{"file.id", strings.Repeat("a", 65), ""},
		{"file.created", "2026-01-02T03:04:05.0000000001Z", ""},
		{"file.created", "9999-12-31T23:59:59-01:00", ""},
		{"file.chunk-size", "67108865", ""},
		{"file.chunk-size", "3", ""},
		{"chunk.index", "+0", ""},
		{"chunk.crc64", "0x2866bf69f33a16", ""},
		{"file.size", "3", ""},
		{"file.sha256", "abcd", ""},
		{"file.mode", "0999", ""},
		{"file.mtime", "yesterday", ""},
		{"file.source", "a\x1b[2J", ""},
		{"file.reply-to", "a b", ""},
		{"file.meta.Upper", "x", "file.meta.*"},
		{"file.meta.big", strings.Repeat("x", 1022), "file.meta.*"},
	} {
		headers := maps.Clone(good.Headers)
		headers[c.header] = c.value
		if c.blames == "" {
			c.blames = c.header
		}
		if fault := blamed(t, headers.list(), good.Value); fault.Header != c.blames {
			t.Errorf("%s=%q: %v", c.header, c.value, fault)
		}
	}
}

func TestKnownHeaderGivenTwice(t *testing.T) {
	good := load(t).Valid[0]
	good.Headers["file.meta.a"] = "1"
	for _, h := range good.Headers.list() {
		if fault := blamed(t, append(good.Headers.list(), h), good.Value); fault.Header != h.Key {
			t.Errorf("%s twice: %v", h.Key, fault)
		}
	}
}

func TestErrorNamesWhatItCan(t *testing.T) {
	good := load(t).Valid[0]
	if fault := blamed(t, good.Headers.list(), "0124"); fault.Generation == nil || fault.Generation.ID != "g1" || fault.Index != 0 {
		t.Errorf("a damaged value names %+v, chunk %d", fault.Generation, fault.Index)
	}
	good.Headers["chunkline"] = "2"
	if fault := blamed(t, good.Headers.list(), good.Value); fault.Generation != nil || fault.Index != -1 {
		t.Errorf("a later version names %+v, chunk %d", fault.Generation, fault.Index)
	}
}

func TestOptionalHeadersSurvive(t *testing.T) {
	want := chunk.Record{Value: []byte("ab"), CRC: chunk.Checksum([]byte("ab")), File: chunk.File{
		Generation: chunk.Generation{Path: "a", ID: "x", Created: time.Unix(1, 2).UTC()},
		ChunkSize:  2, Size: 9, Stripe: 7, Source: "edge 1", ReplyTo: "t.events.a",
		ModTime: time.Unix(3, 4).UTC(), Mode: new(fs.FileMode(0)), Meta: chunk.Metadata{"a": "", "b-1": "日本"},
	}}
	got, err := chunk.Decode(want.Headers(), want.Value)
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v; want %+v", got, err, want)
	}
}

func TestSumEqualsChecksumOfTheWhole(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		pieces := rapid.SliceOf(rapid.SliceOf(rapid.Byte())).Draw(t, "pieces")
		var sum chunk.Sum
		for _, piece := range pieces {
			sum.Add(chunk.Checksum(piece), int64(len(piece)))
		}
		if whole := slices.Concat(pieces...); sum.CRC != chunk.Checksum(whole) || sum.Size != int64(len(whole)) {
			t.Fatalf("sum %+v of %x", sum, whole)
		}
	})
}

func TestStripesMakeLegalParts(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		chunkSize := rapid.Int64Range(1, chunk.MaxChunkSize).Draw(t, "chunk size")
		size := rapid.OneOf(
			rapid.SampledFrom([]int64{chunk.UnknownSize, 10_001, 60e9, chunk.MaxFileSize}),
			rapid.Int64Range(0, chunk.MaxFileSize),
		).Draw(t, "size")
		part := chunkSize * chunk.StripeLength(chunkSize, size, rapid.Int64().Draw(t, "hint"))
		if part < 5<<20 || part > 5<<30 || size > part*chunk.MaxStripes {
			t.Fatalf("parts of %d bytes", part)
		}
	})
	if got := chunk.StripeLength(1<<20, 1<<30, 5); got != 5 {
		t.Errorf("a legal hint of 5 became %d", got)
	}
	if got := chunk.StripeLength(1<<20, 1<<30, 4); got != 16 {
		t.Errorf("an illegal hint became %d, want 16", got)
	}
}

// FuzzDecode takes headers as lines of key=value.
func FuzzDecode(f *testing.F) {
	v := load(f)
	seeds, v2 := slices.Concat(v.Valid, v.Invalid, v.Files[3].Records), loadV2(f)
	v3 := loadV3(f).Records
	for _, seed := range v3.Valid {
		seeds = append(seeds, vector{Headers: seed.Headers, Value: string(seed.Value)})
	}
	for _, seed := range slices.Concat(v3.Invalid, v2.References.Valid, v2.References.Invalid, v2.Version1Markers.Valid, v2.Version1Markers.Invalid) {
		seeds = append(seeds, vector{Headers: seed.Headers, Value: string(seed.Value)})
	}
	for _, seed := range seeds {
		var lines []string
		for _, h := range seed.Headers.list() {
			lines = append(lines, h.Key+"="+string(h.Value))
		}
		f.Add(strings.Join(lines, "\n"), []byte(seed.Value))
	}
	f.Fuzz(func(t *testing.T, text string, value []byte) {
		var headers []chunk.Header
		for line := range strings.SplitSeq(text, "\n") {
			key, value, _ := strings.Cut(line, "=")
			headers = append(headers, chunk.Header{Key: key, Value: []byte(value)})
		}
		r, err := latest.Decode(headers, value)
		if _, older := chunk.Decode(headers, value); older == nil && (err != nil || r.Base != nil || r.To != nil) {
			t.Fatalf("a reader of version 1 takes what is %+v, %v to a later one", r, err)
		}
		if err != nil {
			if _, ok := errors.AsType[*chunk.Error](err); !ok || err.Error() != chunk.Shorten(err.Error(), 1024) {
				t.Fatalf("the error is not a *chunk.Error with short, valid text: %q", err)
			}
			return
		}
		again, err := latest.Decode(r.Headers(), r.Value)
		if err != nil || !reflect.DeepEqual(again, r) {
			t.Fatalf("%+v came back as %+v, %v", r, again, err)
		}
	})
}
