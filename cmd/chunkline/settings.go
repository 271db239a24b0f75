package main

import (
	"cmp"
	"fmt"
	"os"
	"reflect"
	"strings"

	"github.com/alecthomas/kong"
)

const configFlag = "config"

// BeforeResolve is called by kong once it has read the flags, and has it take
// those that are missing from the environment and then from the --config file.
// Kong's own support would rank the file above the environment.
func (*cli) BeforeResolve(ctx *kong.Context) error {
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
		return s.valueFor(flag)
	}))
	return nil
}

// setting is a flag's value from elsewhere than the command line.
type setting struct {
	values []string // more than one only for a list in the file
	origin string
}

func variable(flag string) string {
	return "CHUNKLINE_" + strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))
}

// fromEnvironment takes an empty variable as unset.
func fromEnvironment(flag string) (setting, bool) {
	value := strings.TrimSpace(os.Getenv(variable(flag)))
	return setting{[]string{value}, variable(flag)}, value != ""
}

// valueFor tries the value out, so that an error can say where it came from.
func (s setting) valueFor(flag *kong.Flag) (string, error) {
	if len(s.values) > 1 && flag.Target.Kind() != reflect.Slice {
		return "", fmt.Errorf("takes one value, but %s gives %d", s.origin, len(s.values))
	}
	value := strings.Join(s.values, ",")
	trial := &kong.DecodeContext{Value: flag.Value, Scan: kong.Scan().PushTyped(value, kong.FlagValueToken)}
	if err := flag.Mapper.Decode(trial, reflect.New(flag.Target.Type()).Elem()); err != nil {
		return "", fmt.Errorf("%w (from %s)", err, s.origin)
	}
	return value, nil
}
