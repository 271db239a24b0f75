package chunk_test

import (
	"io/fs"
	"reflect"
	"strings"
	"testing"
	"time"

	"chunkline/source/chunk"
)

func TestASecretProvesOnlyItsOwnID(t *testing.T) {
	secret := chunk.Secret("0123456789abcdef")
	// docs/reference/record-format.md has this example.
	if id := secret.ID(false); id != "5NNMFWWDXSW7XZJVDYEBHIJHAG" || chunk.Sealed(id) || secret.ID(true) != "sealed-"+id {
		t.Errorf("the ids are %s and %s", id, secret.ID(true))
	}
	for _, sealed := range []bool{false, true} {
		if id := secret.ID(sealed); !secret.Proves(id) || chunk.NewSecret().Proves(id) || chunk.Secret(nil).Proves(chunk.Secret(nil).ID(sealed)) {
			t.Errorf("%s is not proven by its secret alone", id)
		}
	}
	if chunk.Sealed("sealed-1") {
		t.Error("a sender's own id is taken for a sealed one")
	}
}

func TestDirModesAreDecodedAndBoundedByThePath(t *testing.T) {
	for path, want := range map[string]string{"a/b/c/f": "", "b/c/f": "", "c/f": "has 2 modes, but the path has 1 directories"} {
		r := chunk.Record{File: chunk.File{
			Generation: chunk.Generation{Path: path, Created: time.Unix(1, 0).UTC(), ID: "id"},
			ChunkSize:  1, DirModes: []fs.FileMode{0o700, 0o755},
		}, Last: true}
		got, err := chunk.Decode(r.Headers(), nil)
		if want == "" && (err != nil || !reflect.DeepEqual(got.DirModes, r.DirModes)) || want != "" && (err == nil || !strings.Contains(err.Error(), want)) {
			t.Errorf("%s: got %v, %v", path, got.DirModes, err)
		}
	}
}
