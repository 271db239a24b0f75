package main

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

// acceptSpellings has durations, counts and choices read as people write them,
// wherever they come from. Each is put into the form that kong reads.
func acceptSpellings(parser *kong.Kong) error {
	return kong.Visit(parser.Model, func(node kong.Visitable, next kong.Next) error {
		flag, ok := node.(*kong.Flag)
		switch {
		case !ok:
		case flag.Target.Type() == reflect.TypeFor[time.Duration]():
			respell(flag, plainDuration)
		case flag.Enum != "":
			respell(flag, func(text string) (string, error) { return plainChoice(text, flag.EnumSlice()) })
		case flag.Target.Type().PkgPath() == "" && (flag.Target.CanInt() || flag.Target.CanUint()):
			respell(flag, plainCount)
		}
		return next(nil)
	})
}

func respell(flag *kong.Flag, plain func(string) (string, error)) {
	mapper := flag.Mapper
	flag.Mapper = kong.MapperFunc(func(ctx *kong.DecodeContext, target reflect.Value) error {
		var text string
		err := ctx.Scan.PopValueInto(cmp.Or(flag.PlaceHolder, "flag"), &text)
		if err == nil {
			text, err = plain(strings.Join(strings.Fields(text), " "))
		}
		if err != nil {
			return err
		}
		return decode(flag, mapper, text, target)
	})
}

// decode reads text as one occurrence of a flag.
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

// plainDuration takes 90s, 1h 30m, 5 minutes and 7d. It refuses a bare number,
// which is seconds to some and milliseconds to others, and an M, which may be months.
func plainDuration(text string) (string, error) {
	plain := durationTerm.ReplaceAllStringFunc(text, func(term string) string {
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
	if _, err := time.ParseDuration(plain); err == nil {
		return plain, nil
	}
	if _, err := strconv.ParseUint(text, 10, 64); err == nil {
		return "", fmt.Errorf("%q has no unit; write %[1]ss for seconds or %[1]sms for milliseconds", text)
	}
	return "", fmt.Errorf("%q is not a duration such as 500ms, 30s, 5m, 1h30m or 7d", text)
}

// plainCount keeps 010 from being read as octal.
func plainCount(text string) (string, error) {
	if n, err := strconv.ParseInt(text, 10, 64); err == nil {
		return strconv.FormatInt(n, 10), nil
	}
	if strings.ContainsAny(text, "., ") {
		return "", fmt.Errorf("%q is not a whole number in plain digits", text)
	}
	return text, nil
}

func plainChoice(text string, choices []string) (string, error) {
	plain := strings.ReplaceAll(plainName(text), " ", "-")
	if slices.Contains(choices, plain) {
		return plain, nil
	}
	choices = slices.DeleteFunc(choices, func(choice string) bool { return choice == "" })
	return "", fmt.Errorf("%q is not one of %s; the nearest is %q", text, strings.Join(choices, ", "), nearest(plain, choices))
}

// plainName spells MIN_AGE and min_age as min-age.
func plainName(text string) string { return strings.ReplaceAll(strings.ToLower(text), "_", "-") }

func nearest(name string, candidates []string) string {
	// Two swapped letters count as two edits, so a tie goes to the nearer length.
	stretch := func(s string) int { return max(len(s)-len(name), len(name)-len(s)) }
	return slices.MinFunc(candidates, func(a, b string) int {
		return cmp.Or(levenshtein.ComputeDistance(name, a)-levenshtein.ComputeDistance(name, b), stretch(a)-stretch(b))
	})
}
