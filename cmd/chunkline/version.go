package main

import (
	"cmp"
	"runtime"
	"runtime/debug"

	"chunkline/cmd/internal/output"
)

// version is set by the linker for a release: -X main.version=v1.2.3.
var version string

type versionCmd struct{}

func (*versionCmd) Run(out *output.Console) error {
	out.Printf("chunkline %s %s %s/%s", programVersion(), runtime.Version(), runtime.GOOS, runtime.GOARCH)
	return nil
}

func programVersion() string {
	var built string
	if info, ok := debug.ReadBuildInfo(); ok {
		built = info.Main.Version
	}
	return cmp.Or(version, built, "(devel)")
}
