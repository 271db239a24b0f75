//go:build !linux

package dir

import (
	"errors"
	"os"
)

func prepareWholeSync(*os.Root) func() error { return nil }
func batchSizeOn(*os.Root) int               { return 0 }
func writeError(file *os.File) error         { return file.Sync() }

func renameBetween(*os.File, string, *os.File, string) error { return errors.ErrUnsupported }
func hasNoLink(*os.File, string) bool                        { return false }
