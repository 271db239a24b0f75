package config

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"reflect"
	"slices"
	"strings"

	"github.com/alecthomas/kong"
)

// Reread reads the --config file again, and fills in the grammar of parser, which must be a new one of line's kind, as
// a start with the same arguments would. It runs none of the grammar's hooks, which open other files. live names the
// flags that the caller will apply, and each other change of the file is logged as one that does not count.
func (f *FileFlag) Reread(line *kong.Context, parser *kong.Kong, log *slog.Logger, live ...string) error {
	if f.file.name == "" {
		return errors.New("there is no --config file")
	} else if info, err := os.Stat(f.file.name); err == nil && !info.Mode().IsRegular() { // it would read as empty
		return fmt.Errorf("%s is no regular file, and can be read only once", f.file.name)
	} else if err == nil && info.Size() == 0 { // as a failed export leaves it; its filters must not end by that
		return fmt.Errorf("%s is empty; write {} into it to mean no settings", f.file.name)
	}
	again, err := kong.Trace(parser, line.Args)
	if err != nil {
		return err
	}
	var fresh FileFlag
	if err := cmp.Or(again.Error, again.Reset(), fresh.BeforeResolve(again), again.Resolve()); err != nil {
		return err
	}
	if _, err := again.Apply(); err != nil {
		return err
	}
	for _, flag := range line.Flags() {
		switch name := flag.Name; {
		case slices.Equal(f.file.find(line.Selected(), name).values, fresh.file.find(again.Selected(), name).values):
		case OnCommandLine(line, name) || strings.TrimSpace(os.Getenv(envName(name))) != "":
			log.Warn("the file has changed a setting that the command line or a variable overrides", "setting", name)
		case !slices.Contains(live, name):
			log.Warn("the file has changed a setting that takes a restart", "setting", name)
		}
	}
	if !slices.EqualFunc(f.Executors(line.Selected()), fresh.Executors(again.Selected()), sameExecutor) && findFlag(line.Flags(), "executor-timeout") != nil {
		log.Warn("the file has changed a setting that takes a restart", "setting", executorsKey)
	}
	return nil
}

func sameExecutor(a, b Executor) bool {
	a.Origin, b.Origin = "", ""
	return reflect.DeepEqual(a, b)
}
