//go:build !windows

package storage

import "syscall"

// fullErrors are the system's codes for a full disk or quota.
var fullErrors = []error{syscall.ENOSPC, syscall.EDQUOT}
