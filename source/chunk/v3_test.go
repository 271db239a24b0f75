package chunk_test

import (
	"encoding/json"
	"errors"
	"maps"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"chunkline/source/chunk"
)

type vectorsV3 struct {
	Records struct {
		Valid []struct {
			hexVector
			To     []string
			Resend int64
			Asks   bool
			Folder *chunk.Folder
		}
		Invalid []hexVector
	}
	Heartbeats struct {
		Key            string
		Headers        headerSet
		Valid, Invalid []vector
	}
}

func loadV3(tb testing.TB) (v vectorsV3) {
	tb.Helper()
	data, err := os.ReadFile("testdata/v3.json")
	if err = errors.Join(err, json.Unmarshal(data, &v)); err != nil {
		tb.Fatal(err)
	}
	if min(len(v.Records.Valid), len(v.Records.Invalid), len(v.Heartbeats.Valid), len(v.Heartbeats.Invalid)) == 0 {
		tb.Fatal("a section of the vectors is empty")
	}
	return v
}

var latest = chunk.Decoder{References: true, Addressed: true}

func setOf(headers []chunk.Header) headerSet {
	set := headerSet{}
	for _, h := range headers {
		set[h.Key] = string(h.Value)
	}
	return set
}

func TestAddressedRecordsAndFoldersDecodeAndEncode(t *testing.T) {
	for _, v := range loadV3(t).Records.Valid {
		t.Run(v.Why, func(t *testing.T) {
			headers := v.Headers.list()
			r, err := latest.Decode(headers, v.Value)
			if err != nil || !slices.Equal(r.To, v.To) || r.Resend != v.Resend || r.Asks() != v.Asks || !reflect.DeepEqual(r.Folder, v.Folder) {
				t.Fatalf("got %+v, %v", r, err)
			}
			if encoded := setOf(r.Headers()); !maps.Equal(encoded, v.Headers) {
				t.Errorf("it is encoded as %v", encoded)
			}
			if named, _ := chunk.Identify(headers); named.Resend != v.Resend {
				t.Errorf("it is identified as %+v", named)
			}
			addressed := len(v.To) > 0
			if chunk.ForOthers(headers, "s1") || chunk.ForOthers(headers, "s") != addressed {
				t.Error("it is taken to be for other sites than it names")
			}
			if _, err := withReferences.Decode(headers, v.Value); (err != nil) != addressed {
				t.Errorf("a reader of version 2 says %v", err)
			}
		})
	}
}

func TestInvalidAddressesAndFolders(t *testing.T) {
	for _, v := range loadV3(t).Records.Invalid {
		_, err := latest.Decode(v.Headers.list(), v.Value)
		if fault, ok := errors.AsType[*chunk.Error](err); !ok || fault.Header != v.Blames {
			t.Errorf("%s: got %v, want %s blamed", v.Why, err, v.Blames)
		}
		if v.Blames == "file.to" && chunk.ForOthers(v.Headers.list(), "other") {
			t.Errorf("%s: every site would skip it in silence", v.Why)
		}
	}
}

func TestHeartbeats(t *testing.T) {
	vectors := loadV3(t).Heartbeats
	for _, v := range vectors.Valid {
		h, err := chunk.DecodeHeartbeat([]byte(v.Value))
		key, headers, value, encoding := h.Encode()
		if err != nil || encoding != nil || string(key) != vectors.Key || !maps.Equal(setOf(headers), vectors.Headers) || string(value) != v.Value {
			t.Errorf("%s: came back as %s, %s, %s: %v, %v", v.Why, key, headers, value, err, encoding)
		}
		if _, err := latest.Decode(headers, value); !chunk.IsHeartbeat(headers) || err == nil {
			t.Errorf("%s is taken for a chunk", v.Why)
		}
	}
	tooLong := vector{Why: "too long", Value: vectors.Valid[0].Value + strings.Repeat(" ", chunk.MaxHeartbeat)}
	for _, v := range append(vectors.Invalid, tooLong) {
		if h, err := chunk.DecodeHeartbeat([]byte(v.Value)); err == nil {
			t.Errorf("%s: got %+v", v.Why, h)
		}
	}
}

func FuzzDecodeHeartbeat(f *testing.F) {
	vectors := loadV3(f).Heartbeats
	for _, seed := range slices.Concat(vectors.Valid, vectors.Invalid) {
		f.Add([]byte(seed.Value))
	}
	f.Fuzz(func(t *testing.T, value []byte) {
		h, err := chunk.DecodeHeartbeat(value)
		if err != nil {
			if _, ok := errors.AsType[*chunk.Error](err); !ok || err.Error() != chunk.Shorten(err.Error(), 1024) {
				t.Fatalf("the error is not a *chunk.Error with short, valid text: %q", err)
			}
			return
		}
		if _, _, encoded, err := h.Encode(); err == nil { // escaping can make it too long
			if again, err := chunk.DecodeHeartbeat(encoded); err != nil || !again.Time.Equal(h.Time) || !slices.Equal(again.Sites, h.Sites) {
				t.Fatalf("%+v came back as %+v, %v", h, again, err)
			}
		}
	})
}
