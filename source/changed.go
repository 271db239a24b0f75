package source

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"chunkline/source/envelope"
	"chunkline/source/internal/journal"
	"chunkline/source/internal/receipt"
	"chunkline/source/internal/tree"
)

// fingerprintBrokers identifies the Kafka cluster as well as that can be done without connecting to it.
func (c *Config) fingerprintBrokers() {
	client, err := kgo.NewClient(append(slices.Clip(c.Kafka), kgo.DisableClientMetrics())...)
	if err != nil {
		return // connecting reports it
	}
	defer client.Close()
	seeds, _ := client.OptValue(kgo.SeedBrokers).([]string)
	c.brokersID = envelope.KeyID([]byte(strings.Join(slices.Sorted(slices.Values(seeds)), ",")))
}

// unchanged reports whether e is a published generation with f's content and permissions. It reads the file only
// if the metadata cannot tell. If so, it updates e with what it has found, so that the next run need not read it.
func (c *Config) unchanged(ctx context.Context, f tree.File, e *journal.Entry) bool {
	switch {
	case e.State != journal.Sent || !receipt.Groups(c.WaitFor).Satisfied(e.Answers()) || !maps.Equal(e.Meta, c.Meta):
		return false
	case f.Marker && !e.Marks(f): // a marker announces its directory, so it goes again whenever a file there has
		return false
	case e.FileVersion == f.Version && !e.Writer:
		return true
	case e.SHA256 == nil || e.FileVersion.Size != f.Version.Size || e.FileVersion.PermBits != f.Version.PermBits:
		return false
	}
	// A file that cannot be read counts as changed, so that sending it reports why.
	reader, err := f.Open()
	if err != nil {
		return false
	}
	defer reader.Close()
	writer, _ := reader.HasWriter() // any error was logged when the file was sent
	if reader.Verify(ctx, e.SHA256) != nil {
		return false
	}
	e.FileVersion, e.Date, e.Writer = f.Version, f.Date, writer
	return true
}

// dropUnchanged returns the files of a batch that are to be sent, and passes the others to skip. It journals that it
// has seen those, which keeps their entries from being pruned.
func (c *Config) dropUnchanged(ctx context.Context, j *journal.Journal, batch tree.Batch, skip func(tree.File, *journal.Entry)) (changed tree.Batch, err error) {
	paths := make([]string, len(batch.Files))
	for i, f := range batch.Files {
		paths[i] = f.Path
	}
	entries, err := j.GetAll(ctx, paths)
	if err != nil {
		return batch, err
	}
	var seen []journal.Entry
	var seenPaths []string
	for i, f := range batch.Files {
		e := entries[i]
		if !c.unchanged(ctx, f, &e) {
			changed.Add(f)
			continue
		}
		skip(f, &e)
		if !e.Missing.IsZero() || e.FileVersion != entries[i].FileVersion || e.Writer != entries[i].Writer {
			seen, seenPaths = append(seen, e), append(seenPaths, f.Path)
		}
	}
	if len(seen) > 0 {
		err = j.Update(ctx, seenPaths, func(i int, old journal.Entry) journal.Entry {
			if e := seen[i]; old.ID == e.ID { // unless another run has sent the path meanwhile
				old.FileVersion, old.Date, old.Writer, old.Missing = e.FileVersion, e.Date, e.Writer, time.Time{}
			}
			return old
		})
	}
	return changed, err
}
