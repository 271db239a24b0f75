//go:build !linux

package storage

import "os"

// reserve leaves it to the writes to find that the disk is full.
func reserve(*os.File, int64) error { return nil }
