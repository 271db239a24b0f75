package main

import (
	"cmp"
	"fmt"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
	"github.com/alecthomas/kong"
)

const (
	configFlag     = "config"
	variablePrefix = "CHUNKLINE_"
)

// BeforeResolve is called by kong once it has read the flags, and has it take
// those that are missing from the environment and then from the --config file.
// Kong's own support would rank the file above the environment.
func (c *cli) BeforeResolve(ctx *kong.Context) error {
	c.strayVariables = strayVariables(ctx.Model.Node)
	var name string
	for _, flag := range ctx.Flags() {
		if flag.Name == configFlag {
			name, _ = ctx.FlagValue(flag).(string)
		}
	}
	file, err := readConfig(cmp.Or(name, os.Getenv(variable(configFlag))), ctx.Model.Node)
	if err != nil {
		return err
	}
	ctx.AddResolver(kong.ResolverFunc(func(ctx *kong.Context, _ *kong.Path, flag *kong.Flag) (any, error) {
		s, ok := fromEnvironment(flag.Name)
		if !ok {
			s, ok = file.find(ctx.Selected(), flag.Name)
		}
		if !ok || flag == ctx.Model.HelpFlag {
			return nil, nil
		}
		return "", s.supply(flag)
	}))
	return nil
}

// setting is a flag's value from elsewhere than the command line.
type setting struct {
	values []string // more than one only for a list in the file
	origin string
}

func variable(flag string) string {
	return variablePrefix + strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))
}

// fromEnvironment takes an empty variable as unset.
func fromEnvironment(flag string) (setting, bool) {
	value := strings.TrimSpace(os.Getenv(variable(flag)))
	return setting{[]string{value}, variable(flag)}, value != ""
}

// otherVariable matches names that are no settings: the tests', those that an
// executor is given, and those that Kubernetes makes for a service named chunkline.
var otherVariable = regexp.MustCompile(`^CHUNKLINE_(TEST|EVENT|FILE)_|_SERVICE_(HOST|PORT)|_PORT(_\d|$)`)

// strayVariable is no setting, and is a slip away from nearest if that is set.
type strayVariable struct{ name, nearest string }

// strayVariables are warned of and not refused, since they may be meant for a script.
func strayVariables(app *kong.Node) (stray []strayVariable) {
	flags := append(flagNames(app), configFlag)
	for _, entry := range os.Environ() {
		key, value, _ := strings.Cut(entry, "=")
		name, ours := strings.CutPrefix(key, variablePrefix)
		name = plainName(name)
		if !ours || value == "" || slices.Contains(flags, name) && os.Getenv(variable(name)) != "" {
			continue
		}
		switch match := nearest(name, flags); {
		case levenshtein.ComputeDistance(name, match) <= min(2, len(name)/3):
			stray = append(stray, strayVariable{key, variable(match)})
		case !otherVariable.MatchString(key):
			stray = append(stray, strayVariable{name: key})
		}
	}
	return stray
}

// supply has the flag read the setting's values as if it were given once for
// each. Kong would take only one text, in which no item could hold a comma.
func (s setting) supply(flag *kong.Flag) error {
	if kind := flag.Target.Kind(); len(s.values) > 1 && kind != reflect.Slice && kind != reflect.Map {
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

// onCommandLine reports whether a flag was given there, and not by a variable or the file.
func onCommandLine(ctx *kong.Context, flag string) bool {
	return slices.ContainsFunc(ctx.Path, func(p *kong.Path) bool { return p.Flag != nil && p.Flag.Name == flag && !p.Resolved })
}
