//go:build !linux

package storage

import "os"

func dropFromCache(*os.File, int64, int64) {}
