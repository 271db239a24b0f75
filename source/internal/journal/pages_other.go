//go:build !linux

package journal

import "go.etcd.io/bbolt"

func releasePages(*bbolt.Tx) {}
