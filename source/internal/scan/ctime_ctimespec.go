//go:build darwin || freebsd || netbsd

package scan

import "syscall"

func changeTime(stat *syscall.Stat_t) int64 { return stat.Ctimespec.Nano() }
