package source

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"chunkline/source/filter"
	"chunkline/source/internal/producer"
	"chunkline/source/internal/scan"
	"chunkline/source/kafka"
	"chunkline/source/timetable"
)

const minRateLimit = 1000

// Compression is how chunks are compressed on their way through Kafka. Files
// arrive as they were.
type Compression string

// The choices.
const (
	CompressAuto Compression = "auto" // zstd for what looks as if it would shrink
	CompressNone Compression = "none"
	CompressLZ4  Compression = "lz4"
	CompressZstd Compression = "zstd"
)

// OnError is what a sender does after a file that cannot be sent.
type OnError string

// The choices.
const (
	Continue OnError = "continue"
	Halt     OnError = "halt"
)

var errNoStateDir = &ConfigError{"state-dir", errors.New("is required")}

// stateDirError names the setting if the system refused access to the state directory or the journal in it, since
// the user may not know that there is a default one.
func stateDirError(err error) error {
	if !errors.As(err, new(*fs.PathError)) {
		return err
	}
	return &ConfigError{"state-dir", fmt.Errorf("must be a directory that this user can write to: %w", err)}
}

// completeOptions is the part of complete that is about what is sent and how.
func (c *Config) completeOptions() error {
	c.Compression, c.OnError = cmp.Or(c.Compression, CompressAuto), cmp.Or(c.OnError, Continue)
	if _, err := producer.Compression(string(c.Compression)); err != nil {
		return &ConfigError{"compression", err}
	}
	if err := filter.Globs(c.Include).Check(); err != nil {
		return &ConfigError{"include", err}
	}
	if err := filter.Globs(c.Exclude).Check(); err != nil {
		return &ConfigError{"exclude", err}
	}
	if err := filter.Globs(c.First).Check(); err != nil {
		return &ConfigError{"first", err}
	}
	if err := c.checkRateLimit(); err != nil {
		return &ConfigError{"rate-limit", err}
	}
	if err := c.checkLast(); err != nil {
		return &ConfigError{"last", err}
	}
	if err := c.Meta.Check(); err != nil {
		return &ConfigError{"meta", err}
	}
	switch {
	case c.OnError != Continue && c.OnError != Halt:
		return &ConfigError{"on-error", fmt.Errorf("%q is not continue or halt", c.OnError)}
	case c.Connections < 0 || c.Connections > kafka.MaxConnections:
		return &ConfigError{"connections", fmt.Errorf("is %d; the most is %d, and the least 1", c.Connections, kafka.MaxConnections)}
	}
	return nil
}

// timetable returns the rate limit, however it was given.
func (c *Config) timetable() timetable.Table {
	if c.RateLimit != 0 {
		return timetable.Constant(c.RateLimit)
	}
	return c.Timetable
}

func (c *Config) checkRateLimit() error {
	if c.RateLimit != 0 && len(c.Timetable) > 0 {
		return errors.New("is set beside a timetable")
	}
	for _, e := range c.timetable() {
		if e.Limit != 0 && e.Limit < minRateLimit {
			return fmt.Errorf("is %d bytes a second; the least is %d", e.Limit, minRateLimit)
		}
	}
	return c.Timetable.Check()
}

func (c *Config) checkLast() error {
	for _, pattern := range c.Last {
		if strings.HasSuffix(pattern, "/") {
			return fmt.Errorf("%q matches only directories, and a marker is a file", pattern)
		}
	}
	if len(c.Last) > 0 && scan.HasDate(c.Prefix) {
		return errors.New("cannot be used with a date in the prefix, which could put a marker in another directory than its files")
	}
	return filter.Globs(c.Last).Check()
}

// treeAt returns the files of a directory that Include and Exclude select.
func (c *Config) treeAt(dir string) scan.Tree {
	return scan.Tree{Root: dir, Prefix: c.Prefix, First: c.First, Last: c.Last, Filter: filter.Filter{Include: c.Include, Exclude: c.Exclude}}
}
