package chunk_test

import (
	"testing"

	"chunkline/source/chunk"
)

func TestErrorsReadAsSentences(t *testing.T) {
	_, missing := chunk.Decode(nil, nil)
	for want, err := range map[string]error{
		"the header chunkline is missing": missing,
		"the record is not signed":        &chunk.Error{Header: "untrusted", Reason: "the record is not signed"},
		"no key opens the record":         &chunk.Error{Header: "encrypt.keys", Reason: "no key opens the record"},
		"the batch is too large":          &chunk.Error{Header: "value", Reason: "the batch is too large"},
	} {
		if err == nil || err.Error() != want {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
