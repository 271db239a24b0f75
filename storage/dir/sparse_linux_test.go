package dir_test

import (
	"bytes"
	"os"
	"syscall"
	"testing"

	"chunkline/source/chunk"
	"chunkline/storage"
)

// sparseVersion has 8 MiB, of which a few runs of different lengths are not zeros.
func sparseVersion() version {
	v := newVersion("image", 1, 8<<20)
	for _, run := range [][2]int{{0, 1 << 20}, {1<<20 + 7, 3 << 20}, {3<<20 + 100, 3<<20 + 5000}, {3<<20 + 100_000, 8 << 20}} {
		clear(v.Data[run[0]:run[1]])
	}
	return v
}

func TestZerosStayHoles(t *testing.T) {
	forEachWay(t, func(t *testing.T, write func(*folder, version) error) {
		f, v := newFolder(t), sparseVersion()
		check(t, write(f, v))
		f.want(v)
		if taken := must(os.Stat(f.at(v.Path)))(t).Sys().(*syscall.Stat_t).Blocks * 512; taken > 1<<20 {
			t.Errorf("the file takes %d bytes", taken)
		}
	})
}

func TestZerosReplaceTheBytesOfAFailedWrite(t *testing.T) {
	f, v := newFolder(t), sparseVersion()
	draft := must(f.begin(v))(t)
	defer draft.Close()
	wrong := content(v.Data)
	wrong.Reader = bytes.NewReader(bytes.Repeat([]byte{1}, len(v.Data)))
	wantKind(t, draft.Append(t.Context(), wrong), storage.Unavailable)
	check(t, draft.Append(t.Context(), content(v.Data)))
	check(t, draft.Publish(t.Context()))
	if got := must(os.ReadFile(f.at(v.Path)))(t); chunk.Checksum(got) != chunk.Checksum(v.Data) {
		t.Error("the file has bytes of the failed write")
	}
}
