package storage

import (
	"syscall"

	"golang.org/x/sys/windows"
)

// fullErrors are the system's codes for a full disk or quota. Windows itself never gives ENOSPC, but a directory
// does for a file that will not fit.
var fullErrors = []error{syscall.ENOSPC, windows.ERROR_DISK_FULL, windows.ERROR_HANDLE_DISK_FULL, windows.ERROR_DISK_QUOTA_EXCEEDED}
