//go:build !linux

package dir

import "os"

func dropFromCache(*os.File, int64, int64) {}
