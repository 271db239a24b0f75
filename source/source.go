// Package source sends files through Kafka in the format of package chunk. [Send] sends files, [SendStream] sends
// an [io.Reader], and [Watch] keeps sending what appears in a directory. docs/guide/sending.md describes them.
//
// This package has the settings. To follow a file through the code, read internal/plan/file.go, which decides what
// happens to it, and internal/engine/engine.go, which carries that out. Package internal/scan finds the file,
// internal/transfer cuts it into chunks, internal/producer writes those to Kafka, internal/journal records the
// progress, and internal/receipt reads the event that says that the file was published.
package source

import (
	"cmp"
	"context"
	"crypto/ecdh"
	"crypto/ed25519"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"regexp"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"chunkline/source/chunk"
	"chunkline/source/internal/producer"
	"chunkline/source/timetable"
)

const (
	defaultTopic  = "chunkline"
	defaultMemory = 64 << 20
	minMemory     = 1 << 20
)

// Config is the settings of a sender. Only StateDir is required, and
// [SendStream] can do without that.
type Config struct {
	// Kafka says how to reach the brokers. The sender adds the producer's options.
	Kafka []kgo.Opt
	// Topic is "chunkline" by default. The sender waits for it to exist.
	Topic string
	// StateDir holds the journal. It is created if it is missing.
	StateDir string
	// Prefix is a directory that goes in front of every path. In it, {yyyy}, {mm}, {dd} and {hh} stand for the
	// modification time in UTC of a file, or for the start of a stream. A file keeps its date while it merely grows.
	Prefix string
	// Replace lets a file replace a different one of its name. Without it, the destination keeps that one under
	// another name if its source may be gone: with a date in Prefix, with WatchConfig.After, or for a log with MaxWait.
	Replace bool
	// Source is the sender's name, by default the host's.
	Source string
	// Memory is the budget in bytes for chunks on their way, 64 MiB by default.
	Memory int64
	// ChunkSize is in bytes. By default it follows the topic's limit.
	ChunkSize int64
	// RateLimit is the most bytes a second to write to Kafka, unless it is zero.
	RateLimit int64
	// Timetable is a limit that changes through the week, in local time. It cannot be set beside RateLimit.
	Timetable timetable.Table
	// Connections is the most that carry chunks to each broker. At zero there is one on
	// a local network, and as many as fill a long link.
	Connections int
	// Compression is CompressAuto by default.
	Compression Compression
	// Meta goes with every file, to its object and its events.
	Meta chunk.Metadata
	Receipts

	// SignKey signs every record, unless it is nil. Package envelope reads keys from files.
	SignKey ed25519.PrivateKey
	// Audience names the pipeline that the signed records are for. It needs SignKey.
	Audience string
	// EncryptTo is up to 16 X25519 keys. If there are any, content and checksums are encrypted so that each of them
	// can decrypt. Compression is then done before that, and always with zstd.
	EncryptTo []*ecdh.PublicKey

	// Include and Exclude are globs that choose among the files in a directory. A
	// file is sent if it matches no Exclude, and one Include if there are any.
	Include, Exclude []string
	// First is globs for the files that go ahead of all others, which pause meanwhile even if they are half sent.
	First []string
	// Last is globs for markers. A marker is sent, even if it is hidden or matches no Include, only once every other
	// file in its directory and below has its receipt. For Send it implies Wait.
	Last []string
	// Delta leaves out the bytes that destinations have in the path's last generation, or in a file like it at another
	// path. If one no longer has that, the file is sent again in full. For Send and SendStream it implies Wait.
	Delta bool
	// Mirror keeps each site's tree at Prefix equal to one directory, with its links, empty directories and deletions.
	// docs/guide/mirrors.md describes it. It implies Changed and Delta, and only the manifest has a receipt.
	Mirror bool
	// MaxDelete is how much one manifest may delete: a number of files, such as "100", or a share, such as "25%". By
	// default that is neither everything, nor more than half of the tree if that is more than ten files.
	MaxDelete string
	// OnError is Continue by default.
	OnError OnError
	// DryRun reports to OnResult what would be sent. It writes nothing and does not reach Kafka, and Watch returns
	// after one scan.
	DryRun bool

	// Wait makes Send go on until every file is published, or is known not to be.
	Wait bool
	// Changed makes Send skip a file whose content, permissions and Meta are those that an earlier call with
	// Changed, Delta or Last, saw published under its path through the same topic of the same cluster. It implies Wait.
	// A site on the roster that has missed such a file is sent it again.
	Changed bool
	// SkipLinks makes Send leave out the symbolic links in directories, which otherwise count as failed files.
	SkipLinks bool
	// MaxWait is how long Send waits for a file that is open for writing, before it sends it as it is then. At zero
	// it waits ten seconds, and the file then fails.
	MaxWait time.Duration
	// Timeout bounds all of Send, unless it is zero.
	Timeout time.Duration

	// Log is told of waits and retries. By default nothing is logged.
	Log *slog.Logger
	// Prepare is called once the settings and the journal have been found good,
	// before Kafka is first used. It is the place to create the topic.
	Prepare func(context.Context) error
	// OnResult is called for each file that was sent or cannot be, and each time that it is sent again.
	OnResult func(Result)
	// OnProgress is called as Send advances, and must not block. No two calls of
	// it overlap, nor do two of OnResult.
	OnProgress func(Progress)

	envelope  producer.Envelope // set by complete
	limiter   *producer.Limiter // set by complete
	brokersID string            // set by complete
}

// Result is what became of one file.
type Result struct {
	// Generation is the one that was sent. If none was begun, at most its Path is set.
	chunk.Generation

	File string // the local name
	Size int64
	Err  error // nil if Kafka has every chunk, or in a receipt, if it is published; it does not repeat the name
	// Omitted is how many of the bytes were left out under Config.Delta. It is 0 in a receipt.
	Omitted int64
	// Asked means that the file was sent before, and only its last chunk has gone again, to request a receipt.
	Asked bool
	// To, if set, means that the file was sent before, and has gone again for the sites of these groups alone.
	To *Groups
	// Lacking is set in a receipt with Err if other groups have published the file. It names those that have not.
	Lacking *Groups
	// Kept is set in the receipt of a file that has arrived under this name, because a newer file has its path.
	Kept string
	// Dropped means that the path is no longer in a mirror's manifest, so that sites delete it.
	Dropped bool
}

// Groups is some sites' consumer groups. A Result points to them, so that it can be compared and be a map's key.
type Groups []string

// Names returns the groups, of which a nil pointer has none.
func (g *Groups) Names() []string {
	if g == nil {
		return nil
	}
	return *g
}

func groupsOf(names []string) *Groups {
	if len(names) == 0 {
		return nil
	}
	return new(Groups(names))
}

// Progress counts bytes. Done includes those of files that failed.
type Progress struct {
	Done, Total int64
}

// ConfigError says why a setting cannot be used.
type ConfigError struct {
	Setting string // as the command's flag is named, such as "chunk-size"
	Err     error
}

func (e *ConfigError) Error() string { return e.Setting + ": " + e.Err.Error() }

// Unwrap returns Err.
func (e *ConfigError) Unwrap() error { return e.Err }

var topicName = regexp.MustCompile(`^[A-Za-z0-9._-]{1,249}$`)

// complete fills in the defaults and checks the settings.
func (c *Config) complete() error {
	c.Topic = cmp.Or(c.Topic, defaultTopic)
	c.Memory = cmp.Or(c.Memory, defaultMemory)
	c.Log = cmp.Or(c.Log, slog.New(slog.DiscardHandler))
	if c.Source == "" {
		host, err := os.Hostname()
		if err != nil {
			return &ConfigError{"source", fmt.Errorf("is required, since the host has no name: %w", err)}
		}
		c.Source = host
	}
	if err := chunk.CheckSource(c.Source); err != nil {
		return &ConfigError{"source", err}
	}
	if c.Prefix != "" {
		c.Prefix = strings.TrimSuffix(c.Prefix, "/")
		if err := chunk.CheckRecordPath(c.Prefix); err != nil {
			return &ConfigError{"prefix", err}
		}
	}
	switch {
	case !topicName.MatchString(c.Topic):
		return badTopic("topic", c.Topic)
	case c.Timeout < 0:
		return &ConfigError{"timeout", errors.New("is negative")}
	case c.MaxWait < 0:
		return &ConfigError{"max-wait", errors.New("is negative")}
	case c.Memory < minMemory:
		return &ConfigError{"memory", fmt.Errorf("is %d bytes; the least is %d", c.Memory, minMemory)}
	case c.ChunkSize < 0 || c.ChunkSize > chunk.MaxChunkSize:
		return &ConfigError{"chunk-size", fmt.Errorf("is %d bytes; the format allows 1 to %d", c.ChunkSize, chunk.MaxChunkSize)}
	case c.ChunkSize > c.Memory/producer.MinChunks:
		return &ConfigError{"chunk-size", fmt.Errorf("is %d bytes, but the memory budget of %d bytes must hold %d chunks", c.ChunkSize, c.Memory, producer.MinChunks)}
	}
	if err := c.completeOptions(); err != nil {
		return err
	}
	if err := c.completeMirror(); err != nil {
		return err
	}
	if err := c.completeKeys(); err != nil {
		return err
	}
	c.fingerprintBrokers()
	c.limiter = producer.NewLimiter(c.timetable(), c.Log)
	return c.Receipts.complete(c.Topic, c.Log)
}
