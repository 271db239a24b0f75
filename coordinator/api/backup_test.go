package api_test

import (
	"bytes"
	"crypto/rand"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"chunkline/coordinator/api"
)

// The sizes put the checksum on either side of the reader's buffer, and across its end.
func TestBackupOfAnySizeIsReadBackAndNoShorterOne(t *testing.T) {
	sizes := []int{0, 1, 31, 32, 33, 1 << 20}
	for size := 64<<10 - 80; size < 64<<10+40; size++ {
		sizes = append(sizes, size)
	}
	for _, size := range sizes {
		snapshot := make([]byte, size)
		rand.Read(snapshot)
		var backup, got bytes.Buffer
		if err := api.WriteBackup(&backup, func(w io.Writer) error { _, err := w.Write(snapshot); return err }); err != nil {
			t.Fatal(err)
		}
		if err := api.ReadBackup(&got, iotest.HalfReader(bytes.NewReader(backup.Bytes()))); err != nil || !bytes.Equal(got.Bytes(), snapshot) {
			t.Errorf("a snapshot of %d bytes came back as %d (error: %v)", size, got.Len(), err)
		}
		if err := api.ReadBackup(io.Discard, bytes.NewReader(backup.Bytes()[:backup.Len()-1])); err == nil || !strings.Contains(err.Error(), "cut short") {
			t.Errorf("a snapshot of %d bytes, less its last byte, gives %v", size, err)
		}
	}
}
