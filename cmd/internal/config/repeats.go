package config

import (
	"fmt"
	"reflect"

	"github.com/alecthomas/kong"
)

// takesSeveral reports whether each occurrence of a flag adds to its value.
func takesSeveral(flag *kong.Flag) bool {
	kind := flag.Target.Kind()
	return kind == reflect.Slice || kind == reflect.Map
}

// refuseRepeats fails if the command line repeats a flag that takes one value, because kong
// would keep the last and drop the others. The error shows no value, which may be a secret.
func refuseRepeats(ctx *kong.Context) error {
	seen := map[*kong.Flag]bool{}
	for _, step := range ctx.Path {
		if step.Flag == nil || takesSeveral(step.Flag) {
			continue
		}
		if seen[step.Flag] {
			return fmt.Errorf("--%s: is given twice, and takes one value", step.Flag.Name)
		}
		seen[step.Flag] = true
	}
	return nil
}
