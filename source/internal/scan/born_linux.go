package scan

import (
	"time"

	"golang.org/x/sys/unix"

	"chunkline/source/internal/model"
)

// born returns when the file was created, in nanoseconds since 1970, or zero if the file system does not say.
func born(f model.File) int64 {
	var stat unix.Statx_t
	if unix.Statx(unix.AT_FDCWD, f.Readable(), 0, unix.STATX_BTIME, &stat) != nil || stat.Mask&unix.STATX_BTIME == 0 {
		return 0
	}
	return time.Unix(stat.Btime.Sec, int64(stat.Btime.Nsec)).UnixNano()
}
