package main

import (
	"cmp"
	"fmt"
	"runtime"
	"runtime/debug"
)

// version is set by the linker for a release: -X main.version=v1.2.3.
var version string

type versionCmd struct{}

func (*versionCmd) Run(terminal *console) error {
	var built string
	if info, ok := debug.ReadBuildInfo(); ok {
		built = info.Main.Version
	}
	terminal.result(fmt.Sprintf("chunkline %s %s %s/%s", cmp.Or(version, built, "(devel)"), runtime.Version(), runtime.GOOS, runtime.GOARCH))
	return nil
}
