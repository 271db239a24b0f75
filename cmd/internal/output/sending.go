package output

import (
	"fmt"
	"log/slog"
	"strings"
	"time"

	"chunkline/cmd/internal/config"
	"chunkline/source"
	"chunkline/source/chunk"
)

// Sending prints what becomes of a sender's files, and logs those that fail. Its methods are the sender's callbacks,
// which never overlap.
type Sending struct {
	Console *Console
	Log     *slog.Logger
	DryRun  bool
}

// Sent takes a file that Kafka has, or that cannot be sent.
func (s Sending) Sent(r source.Result) {
	c := s.Console
	switch r.Path = Subject(r.Path); {
	case r.Dropped && s.DryRun:
		c.Tell("would delete %s", r.Path)
	case r.Dropped:
		c.Tell("dropped %s", r.Path)
	case r.Err != nil:
		s.Log.Error("not sent", "file", r.File, "reason", r.Err)
	case r.Asked:
		s.Log.Info("asked for a receipt", "path", r.Path)
	case r.To != nil:
		c.Tell("sent %s again to %s (%s)", r.Path, strings.Join(r.To.Names(), ", "), config.ByteSize(r.Size))
	case s.DryRun && r.Size < 0:
		c.Tell("would send %s", r.Path)
	case s.DryRun:
		c.Tell("would send %s (%s)", r.Path, config.ByteSize(r.Size))
	default:
		c.Tell("sent %s (%s)", r.Path, sizes(r.Size, r.Omitted))
	}
}

// Answered takes a receipt.
func (s Sending) Answered(r source.Result) {
	switch c := s.Console; {
	case chunk.IsManifest(r.Path) && r.Err != nil:
		s.Log.Error("not applied", "path", Subject(r.Path), "reason", r.Err)
	case chunk.IsManifest(r.Path):
		c.Tell("applied %s", Subject(r.Path))
	case r.Lacking != nil:
		s.Log.Error("not at every site", "file", r.File, "reason", r.Err)
	case r.Err != nil:
		s.Log.Error("not published", "file", r.File, "reason", r.Err)
	case r.Kept != "":
		c.Tell("published %s as %s, since a newer file has its path", r.Path, r.Kept)
	default:
		c.Tell("published %s", r.Path)
	}
}

// Count returns a number with its noun, as in "1 file" and "2 files".
func Count[N int | int64](n N, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

func sizes(size, omitted int64) string {
	if omitted > 0 {
		return fmt.Sprintf("%s, of which %s unchanged and left out", config.ByteSize(size), config.ByteSize(omitted))
	}
	return config.ByteSize(size).String()
}

// Run is Sending for a sender that ends. It prints one line for each file, which is the receipt's if there will be
// one, and then a total.
type Run struct {
	Sending
	waits, mirror bool
	began         time.Time

	awaited                        map[string]int64 // the bytes that were left out, by path
	files, failed, resent, dropped int
	bytes, omitted                 int64
}

// NewRun returns the report of a sender with these settings.
func NewRun(s Sending, cfg *source.Config) *Run {
	waits := cfg.Wait || cfg.Changed || cfg.Delta || cfg.Mirror || len(cfg.Last) > 0
	return &Run{Sending: s, waits: waits && !s.DryRun, mirror: cfg.Mirror, began: time.Now(), awaited: map[string]int64{}}
}

// Sent takes a file that Kafka has, or that cannot be sent.
func (r *Run) Sent(result source.Result) {
	isManifest := chunk.IsManifest(result.Path)
	switch {
	case result.Dropped:
		r.dropped++
	case result.Asked, isManifest && (result.Err != nil || result.To != nil):
	case result.Err != nil:
		r.failed++
	case result.To != nil:
		r.resent++
	case r.waits && (!r.mirror || isManifest): // a mirror's files have no receipts
		if r.awaited[result.Path] = result.Omitted; !r.Console.Verbose {
			return
		}
	case !isManifest:
		r.count(result.Size, result.Omitted)
	}
	r.Sending.Sent(result)
}

// Answered takes a receipt.
func (r *Run) Answered(result source.Result) {
	switch {
	case chunk.IsManifest(result.Path):
	case result.Err != nil:
		r.failed++
	default:
		r.count(result.Size, r.awaited[result.Path])
	}
	delete(r.awaited, result.Path)
	r.Sending.Answered(result)
}

func (r *Run) count(size, omitted int64) {
	r.files, r.bytes, r.omitted = r.files+1, r.bytes+max(size, 0), r.omitted+omitted
}

// End prints the total. It prints nothing for a sender that failed before it came to any file.
func (r *Run) End(err error) {
	if err != nil && r.files+r.failed+r.resent+r.dropped == 0 {
		return
	}
	total := fmt.Sprintf("total: %s (%s)", Count(r.files, "file"), sizes(r.bytes, r.omitted))
	if !r.DryRun {
		total += " in " + max(time.Since(r.began).Round(100*time.Millisecond), 100*time.Millisecond).String()
	}
	for _, more := range []struct {
		files int
		what  string
	}{{r.resent, "repeated for sites that lacked them"}, {r.dropped, "to be deleted"}, {r.failed, "failed"}} {
		if more.files > 0 {
			total += fmt.Sprintf(", %d %s", more.files, more.what)
		}
	}
	r.Console.Tell("%s", total)
}
