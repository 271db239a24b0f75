package rig

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strconv"
)

// EnvRace, if it is "1", puts the children under the race detector although this program is not. That spares the
// embedded servers, which all pipelines share, its cost.
const EnvRace = "CHUNKLINE_TEST_RACE"

// Racing reports whether the children are to have the race detector, as they do if this program was built with it.
func Racing() bool {
	info, ok := debug.ReadBuildInfo()
	return os.Getenv(EnvRace) == "1" || ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

// Build compiles one of the module's commands, such as "chunkline", into dir and returns the
// program's path. The working directory must be within the module. Most callers pass [Racing].
func Build(ctx context.Context, dir, command string, race bool) (string, error) {
	program, err := filepath.Abs(filepath.Join(dir, command))
	if err != nil {
		return "", err
	}
	build := exec.CommandContext(ctx, "go", "build", "-race="+strconv.FormatBool(race), "-buildvcs=false", "-ldflags=-w", "-o", program, "chunkline/cmd/"+command)
	if output, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("build %s: %w\n%s", command, err, output)
	}
	return program, nil
}

// UseProgram has the processes that start from now on, restarted coordinators among them, run
// another build of chunkline. Nothing else may be using the pipeline.
func (p *Pipeline) UseProgram(program string) { p.config.Program = program }
