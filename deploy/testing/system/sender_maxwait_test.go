package system

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"chunkline/deploy/testing/rig"
)

func TestSenderShipsALogThatNeverRestsAndKeepsIt(t *testing.T) {
	p := start(t, rig.Config{Workers: 1})
	dir := t.TempDir()
	watcher := p.watch(dir, "--min-age", "1h", "--max-wait", "200ms", "--after", "delete")
	var written []byte
	appendLine := func() {
		line := fmt.Appendf(nil, "at byte %d\n", len(written))
		log, err := os.OpenFile(filepath.Join(dir, "log"), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
		must(t, err)
		_, err = log.Write(line)
		must(t, err)
		must(t, log.Close())
		written = append(written, line...)
	}
	var arrived int
	for range 2 {
		p.await("more of the log", func() error {
			appendLine()
			got, err := p.Read(p.ctx, "log")
			if err != nil {
				return err
			}
			if !bytes.HasPrefix(written, got) {
				t.Fatalf("%q is not a prefix of the log", got)
			}
			if len(got) <= arrived {
				return fmt.Errorf("it still has %d bytes", len(got))
			}
			arrived = len(got)
			return nil
		})
	}
	p.await("the whole log", func() error {
		if got, err := p.Read(p.ctx, "log"); err != nil || !bytes.Equal(got, written) {
			return errors.Join(fmt.Errorf("%d of %d bytes have arrived", len(got), len(written)), err)
		}
		return nil
	})
	p.awaitOutput(watcher, 1, "stays until it has been unchanged")
	fileHolds(t, dir, "log", written)
}
