package cluster

import "golang.org/x/sys/windows"

// fullErrors are the system's codes for a full disk or quota.
var fullErrors = []error{windows.ERROR_DISK_FULL, windows.ERROR_HANDLE_DISK_FULL, windows.ERROR_DISK_QUOTA_EXCEEDED}
