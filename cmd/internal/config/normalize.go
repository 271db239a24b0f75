package config

import (
	"cmp"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/agnivade/levenshtein"
	"github.com/alecthomas/kong"
)

// NormalizeValues is a kong.PostBuild hook. It rewrites durations, integers and enum
// values from the ways in which people write them into the form that kong parses.
func NormalizeValues(parser *kong.Kong) error {
	return kong.Visit(parser.Model, func(node kong.Visitable, next kong.Next) error {
		flag, ok := node.(*kong.Flag)
		switch {
		case !ok:
		case flag.Target.Type() == reflect.TypeFor[time.Duration]():
			normalizeWith(flag, normalizeDuration)
		case flag.Enum != "":
			normalizeWith(flag, func(text string) (string, error) { return normalizeEnum(text, flag.EnumSlice()) })
		case flag.Target.Type().PkgPath() == "" && (flag.Target.CanInt() || flag.Target.CanUint()):
			normalizeWith(flag, normalizeInteger)
		}
		return next(nil)
	})
}

func normalizeWith(flag *kong.Flag, normalize func(string) (string, error)) {
	mapper := flag.Mapper
	flag.Mapper = kong.MapperFunc(func(ctx *kong.DecodeContext, target reflect.Value) error {
		var text string
		err := ctx.Scan.PopValueInto(cmp.Or(flag.PlaceHolder, "flag"), &text)
		if err == nil {
			text, err = normalize(strings.Join(strings.Fields(text), " "))
		}
		if err != nil {
			return err
		}
		return decode(flag, mapper, text, target)
	})
}

// decode parses text as one occurrence of a flag.
func decode(flag *kong.Flag, mapper kong.Mapper, text string, target reflect.Value) error {
	return mapper.Decode(&kong.DecodeContext{Value: flag.Value, Scan: kong.Scan().PushTyped(text, kong.FlagValueToken)}, target)
}

var (
	durationTerm = regexp.MustCompile(`([\d.]+) ?(\pL+) ?`)
	timeUnits    = map[string]string{
		"sec": "s", "secs": "s", "second": "s", "seconds": "s",
		"min": "m", "mins": "m", "minute": "m", "minutes": "m",
		"hr": "h", "hrs": "h", "hour": "h", "hours": "h",
		"day": "d", "days": "d",
	}
)

// normalizeDuration accepts 90s, 1h 30m, 5 minutes and 7d. It refuses a bare number,
// which is seconds to some and milliseconds to others, and an M, which may be months.
func normalizeDuration(text string) (string, error) {
	normalized := durationTerm.ReplaceAllStringFunc(text, func(term string) string {
		match := durationTerm.FindStringSubmatch(term)
		number, unit := match[1], strings.ToLower(match[2])
		unit = cmp.Or(timeUnits[unit], unit)
		if match[2] == "M" {
			return term
		}
		if days, err := strconv.ParseFloat(number, 64); unit == "d" && err == nil {
			return strconv.FormatFloat(24*days, 'f', -1, 64) + "h"
		}
		return number + unit
	})
	if _, err := time.ParseDuration(normalized); err == nil {
		return normalized, nil
	}
	if _, err := strconv.ParseUint(text, 10, 64); err == nil {
		return "", fmt.Errorf("%q has no unit; write %[1]ss for seconds or %[1]sms for milliseconds", text)
	}
	return "", fmt.Errorf("%q is not a duration such as 500ms, 30s, 5m, 1h30m or 7d", text)
}

// normalizeInteger keeps 010 from being read as octal.
func normalizeInteger(text string) (string, error) {
	if n, err := strconv.ParseInt(text, 10, 64); err == nil {
		return strconv.FormatInt(n, 10), nil
	}
	if strings.ContainsAny(text, "., ") {
		return "", fmt.Errorf("%q is not a whole number in plain digits", text)
	}
	return text, nil
}

func normalizeEnum(text string, choices []string) (string, error) {
	normalized := strings.ReplaceAll(kebabCase(text), " ", "-")
	if slices.Contains(choices, normalized) {
		return normalized, nil
	}
	choices = slices.DeleteFunc(choices, func(choice string) bool { return choice == "" })
	return "", fmt.Errorf("%q is not one of %s; the nearest is %q", text, strings.Join(choices, ", "), nearest(normalized, choices))
}

// kebabCase turns MIN_AGE and min_age into min-age.
func kebabCase(text string) string { return strings.ReplaceAll(strings.ToLower(text), "_", "-") }

// nearest returns the candidate with the smallest edit distance from name.
func nearest(name string, candidates []string) string {
	// Two swapped letters count as two edits, so a tie goes to the nearer length.
	lengthGap := func(s string) int { return max(len(s)-len(name), len(name)-len(s)) }
	return slices.MinFunc(candidates, func(a, b string) int {
		return cmp.Or(levenshtein.ComputeDistance(name, a)-levenshtein.ComputeDistance(name, b), lengthGap(a)-lengthGap(b))
	})
}
