package dir_test

import (
	"errors"
	"os"
	"testing"

	"chunkline/storage"
	"chunkline/storage/storagetest"
)

type version = storagetest.Version

var (
	newVersion, content, oddPaths  = storagetest.NewVersion, storagetest.Content, storagetest.OddPaths
	check, wantKind, wantPublished = storagetest.Check, storagetest.WantKind, storagetest.WantPublished
)

func must[T any](value T, err error) func(*testing.T) T { return storagetest.Must(value, err) }

func (f *folder) site(soleWriter bool) storagetest.Site {
	return storagetest.Site{
		Store: f.Directory, SoleWriter: soleWriter, Remove: func() error { return os.RemoveAll(f.root) },
		Write: func(path string, data []byte) error {
			return errors.Join(os.WriteFile(f.at(path)+".new", data, 0o644), os.Rename(f.at(path)+".new", f.at(path)))
		},
	}
}

func TestContract(t *testing.T) {
	for name, sole := range map[string]bool{"shared": false, "sole writer": true} {
		t.Run(name, func(t *testing.T) {
			storagetest.RunTarget(t, func(t *testing.T) storagetest.Site {
				return newFolder(t).site(sole)
			})
		})
	}
	for name, folder := range map[string]string{"staging within the destination": ".chunkline/staging/cluster", "staging apart": "cluster"} {
		t.Run(name, func(t *testing.T) {
			storagetest.RunStaging(t, func(t *testing.T) storage.Staging { return newFolder(t).Staging(folder) })
		})
	}
}
