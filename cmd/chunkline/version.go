package main

import (
	"cmp"
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/alecthomas/kong"
)

// version is set by the linker for a release: -X main.version=v1.2.3.
var version string

type versionCmd struct{}

func (*versionCmd) Run(line *kong.Context) error {
	_, err := fmt.Fprintf(line.Stdout, "chunkline %s %s %s/%s\n", programVersion(), runtime.Version(), runtime.GOOS, runtime.GOARCH)
	return err
}

// versionFlag does what the command does, whatever else is on the command line.
type versionFlag bool

// BeforeReset is called by kong if the flag is given.
func (versionFlag) BeforeReset(line *kong.Context) error {
	defer line.Exit(exitDone)
	return new(versionCmd).Run(line)
}

func programVersion() string {
	var built string
	if info, ok := debug.ReadBuildInfo(); ok {
		built = info.Main.Version
	}
	return cmp.Or(version, built, "(devel)")
}
