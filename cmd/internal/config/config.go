// Package config fills in a command's flags from the environment and from the
// --config file, and parses flag values the same way wherever they come from.
// A flag overrides a variable, which overrides the file.
package config

import (
	"cmp"
	"fmt"
	"log/slog"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
	"github.com/alecthomas/kong"
)

const (
	configFlag = "config"
	envPrefix  = "CHUNKLINE_"
)

// UsageError is a mistake in the command line or the settings.
type UsageError struct{ Err error }

func (e UsageError) Error() string { return e.Err.Error() }
func (e UsageError) Unwrap() error { return e.Err }

// Usagef formats a UsageError.
func Usagef(format string, args ...any) error { return UsageError{fmt.Errorf(format, args...)} }

// FileFlag is embedded in the root of a command line, to which it adds --config
// and the environment variables.
type FileFlag struct {
	Config string `placeholder:"FILE" help:"YAML file of settings, with the flags' names as keys."`

	file *configFile // as it was at the start
}

// BeforeResolve is called by kong once it has read the command line. Kong's own
// resolvers are not used, since they would let the file override the environment.
func (f *FileFlag) BeforeResolve(ctx *kong.Context) error {
	if err := refuseRepeats(ctx); err != nil {
		return err
	}
	name, _ := ctx.FlagValue(findFlag(ctx.Flags(), configFlag)).(string)
	file, err := readFile(cmp.Or(name, os.Getenv(envName(configFlag))), ctx.Model.Node)
	if err != nil {
		return err
	}
	f.file = file
	ctx.AddResolver(kong.ResolverFunc(func(ctx *kong.Context, _ *kong.Path, flag *kong.Flag) (any, error) {
		if isAction(flag) {
			return nil, nil
		}
		s := file.find(ctx.Selected(), flag.Name)
		// An empty variable counts as unset.
		if value, set := os.LookupEnv(envName(flag.Name)); strings.TrimSpace(value) != "" {
			s = setting{[]string{strings.TrimSpace(value)}, envName(flag.Name)}
		} else if set && s.origin == "" {
			s.origin = envName(flag.Name)
		}
		if len(s.values) == 0 && s.origin != "" && flag.Tag.Has(protectsTag) {
			return nil, fmt.Errorf("is empty (from %s); give it a value, or remove it to go without this protection", s.origin)
		}
		if len(s.values) == 0 {
			return nil, nil
		}
		return "", s.apply(flag)
	}))
	return nil
}

// isAction reports whether a flag does something in place of the command, and so is no setting.
func isAction(flag *kong.Flag) bool { return flag.Name == "help" || flag.Name == "version" }

// setting is a flag's value from the environment or the file.
type setting struct {
	values []string // more than one only for a list in the file
	origin string
}

func envName(flag string) string {
	return envPrefix + strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))
}

// protectsTag marks a flag that must not be set to nothing, as by a template whose value is
// missing, because that would turn a protection off without a word.
const protectsTag = "protects"

// unrelatedVariable matches variables that are not meant as settings: those of the tests,
// those passed to an executor, and those that Kubernetes sets for a service named chunkline.
var unrelatedVariable = regexp.MustCompile(`^CHUNKLINE_(TEST|EVENT|FILE)_|_SERVICE_(HOST|PORT)|_PORT(_\d|$)`)

// WarnUnknownVariables logs each CHUNKLINE_ variable that names no flag of app, with
// the nearest name if it looks like a typo. That is no error, as it may be meant for a script.
func WarnUnknownVariables(log *slog.Logger, app *kong.Node) {
	const warning = "this variable is no setting, and is ignored"
	flags := append(flagNames(app), configFlag)
	for _, entry := range os.Environ() {
		key, value, _ := strings.Cut(entry, "=")
		name, ours := strings.CutPrefix(key, envPrefix)
		name = kebabCase(name)
		if !ours || value == "" || slices.Contains(flags, name) && os.Getenv(envName(name)) != "" {
			continue
		}
		switch match := nearest(name, flags); {
		case levenshtein.ComputeDistance(name, match) <= min(2, len(name)/3):
			log.Warn(warning, "name", key, "nearest", envName(match))
		case !unrelatedVariable.MatchString(key):
			log.Warn(warning, "name", key)
		}
	}
}

// apply makes the flag parse each value as if it had been repeated on the command line.
// A kong resolver can return only one string, in which no item could contain a comma.
func (s setting) apply(flag *kong.Flag) error {
	if len(s.values) > 1 && !takesSeveral(flag) {
		return fmt.Errorf("takes one value, but %s gives %d", s.origin, len(s.values))
	}
	mapper := flag.Mapper
	flag.Mapper = kong.MapperFunc(func(_ *kong.DecodeContext, target reflect.Value) error {
		flag.Mapper = mapper
		for _, value := range s.values {
			if err := decode(flag, mapper, value, target); err != nil {
				return fmt.Errorf("%w (from %s)", err, s.origin)
			}
		}
		return nil
	})
	return nil
}

// OnCommandLine reports whether a flag was given as an argument, and not by a variable or the file.
func OnCommandLine(ctx *kong.Context, flag string) bool {
	return slices.ContainsFunc(ctx.Path, func(p *kong.Path) bool { return p.Flag != nil && p.Flag.Name == flag && !p.Resolved })
}

// IsSet reports whether a flag was given anywhere, rather than left at its default.
func IsSet(ctx *kong.Context, flag string) bool {
	return slices.ContainsFunc(ctx.Path, func(p *kong.Path) bool { return p.Flag != nil && p.Flag.Name == flag })
}

// SetIfUnset gives a flag values from a source of the lowest precedence. It does
// nothing if the flag is already set, or if the command does not have it.
func SetIfUnset(ctx *kong.Context, name string, values ...string) error {
	flag := findFlag(ctx.Flags(), name)
	if flag == nil || IsSet(ctx, name) || len(values) == 0 {
		return nil
	}
	ctx.Path = append(ctx.Path, &kong.Path{Flag: flag, Resolved: true})
	flag.Target.SetZero()
	return decode(flag, flag.Mapper, strings.Join(values, ","), flag.Target)
}

func findFlag(flags []*kong.Flag, name string) *kong.Flag {
	if i := slices.IndexFunc(flags, func(flag *kong.Flag) bool { return flag.Name == name }); i >= 0 {
		return flags[i]
	}
	return nil
}
