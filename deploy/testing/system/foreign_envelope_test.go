package system

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"chunkline/deploy/testing/services"
	"chunkline/source/chunk"
	"chunkline/source/envelope"
)

const envelopeData = "../../../source/envelope/testdata"

func TestEnvelopeVectorsHoldInPython(t *testing.T) {
	t.Parallel()
	kind, err := services.Selected()
	must(t, err)
	if kind != services.Real {
		t.Skip("needs the Python of make test-real")
	}
	cache, err := services.CacheDir()
	must(t, err)
	var want string
	for _, name := range []string{"signatures", "encryption", "sealed"} {
		var vectors struct{ Valid, Invalid []json.RawMessage }
		text, err := os.ReadFile(filepath.Join(envelopeData, name+".json"))
		must(t, err)
		must(t, json.Unmarshal(text, &vectors))
		want += fmt.Sprintln(name, len(vectors.Valid), len(vectors.Invalid))
	}
	python := filepath.Join(cache, "python/bin/python")
	got, err := exec.CommandContext(t.Context(), python, "../../senders/testdata/check_vectors.py", envelopeData).CombinedOutput()
	if err != nil || string(got) != want {
		t.Errorf("the check ended with %v and printed\n%s\nwant\n%s", err, got, want)
	}
}

// signs has the driver sign, which it does when SIGN_KEY names a key pair.
func (f foreign) signs() {
	pair, err := filepath.Abs(envelopeData + "/openssl/ed25519")
	must(f.t, err)
	key, err := envelope.ReadVerifyingKey(pair + ".pub")
	must(f.t, err)
	f.env = append(slices.Clip(f.env), "SIGN_KEY="+pair, "SIGN_AUDIENCE=prod")
	data := random(2500)
	answers := f.drive(
		job{path: "signed/é", data: data, chunkSize: 1000},
		job{path: "signed/broken", data: random(2500), chunkSize: 1000, breaks: true},
	)
	f.id(answers[0])
	mentions(f.t, answers[1], "failed ", "the stream broke")
	f.arrivesAt("signed/é", data)

	var chunks, cancellations int
	for name, r := range f.produced() {
		if !strings.HasPrefix(headersByName(r)["file.path"], "signed/") {
			continue
		}
		var headers []chunk.Header
		for _, h := range r.Headers {
			headers = append(headers, chunk.Header(h))
		}
		if got, err := envelope.Verify(headers, r.Value); err != nil || !got.Key.Equal(key) || got.Audience != "prod" {
			f.t.Errorf("record %s: got %+v, %v", name, got, err)
		}
		if strings.HasSuffix(name, "/cancel") {
			cancellations++
		} else {
			chunks++
		}
	}
	if chunks < 4 || cancellations != 1 {
		f.t.Errorf("%d chunks and %d cancellations were checked", chunks, cancellations)
	}
}
