package main

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math"
	"os"
	"regexp"
	"runtime/debug"
	"strings"
	"unicode"

	"github.com/dustin/go-humanize"
)

type logFlags struct {
	LogLevel  slog.Level `default:"info" placeholder:"LEVEL" help:"One of debug, info, warn and error (default: ${default})."`
	LogFormat string     `default:"text" enum:"text,json" placeholder:"FORMAT" help:"Either text or json (default: ${default})."`
}

func (f *logFlags) logger(w io.Writer) *slog.Logger {
	options := &slog.HandlerOptions{Level: f.LogLevel}
	if f.LogFormat == "json" {
		return slog.New(slog.NewJSONHandler(w, options))
	}
	return slog.New(slog.NewTextHandler(w, options))
}

// list is a flag of one or more items, with commas or spaces between them.
type list []string

// UnmarshalText adds to the list, so that the flag can be repeated.
func (l *list) UnmarshalText(text []byte) error {
	items := strings.FieldsFunc(string(text), func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
	if len(items) == 0 {
		return errors.New("is empty")
	}
	*l = append(*l, items...)
	return nil
}

// byteSize is a flag such as 16MB, 16 MiB or 16m.
type byteSize int64

// sizePattern has no commas, which are decimal points to some and thousands to others.
var sizePattern = regexp.MustCompile(`^(?:(\d+)\s*b?|(\d+(?:\.\d+)?)\s*([kmgt])(ib?|b)?)$`)

// UnmarshalText reads MB as a power of ten, and MiB as a power of two. So is a
// bare m, as in Java and Docker.
func (s *byteSize) UnmarshalText(text []byte) error {
	match := sizePattern.FindStringSubmatch(strings.Join(strings.Fields(strings.ToLower(string(text))), " "))
	if match == nil {
		return fmt.Errorf("%q is not a size such as 65536, 16MB or 1.5 GiB", text)
	}
	number, unit := match[1]+match[2], match[3]
	if unit != "" && match[4] != "b" {
		unit += "i"
	}
	size, err := humanize.ParseBytes(number + unit)
	if err != nil || size > math.MaxInt64/2 {
		return fmt.Errorf("%q is too large", text)
	}
	*s = byteSize(size)
	return nil
}

func (s byteSize) String() string { return humanize.IBytes(uint64(max(s, 0))) }

// limitMemory keeps the garbage collector from letting the process grow far
// past limit, unless the user has set GOMEMLIMIT.
func limitMemory(limit byteSize) {
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(int64(limit))
	}
}
