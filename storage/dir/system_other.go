//go:build !linux && !windows

package dir

import (
	"errors"
	"io/fs"
	"os"
	"time"
)

func renameExclusive(*os.Root, string, string) error { return errors.ErrUnsupported }

func diskSpace(*os.Root) (free, total int64) { return 0, 0 }
func allocate(*os.File, int64) error         { return nil }
func allocated(info fs.FileInfo) int64       { return info.Size() }
func punchHole(*os.File, int64, int64) error { return errors.ErrUnsupported }

func dropFromCache(*os.File, int64, int64) {}

func changeTime(fs.FileInfo) (_ time.Time, known bool) { return time.Time{}, false }
