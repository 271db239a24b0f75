package worker

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"time"

	"chunkline/coordinator/api"
	"chunkline/coordinator/api/wire"
	"chunkline/source/event"
	"chunkline/source/filter"
	"chunkline/worker/internal/record"
)

// pathFilter implements stager.Filter.
type pathFilter struct {
	filter.Filter
	group, site string
	holder      string // what its events call the pipeline
	notify      func(context.Context, []*wire.Event) error
}

// NotifySkipped implements stager.Filter.
func (f pathFilter) NotifySkipped(ctx context.Context, lastChunks []record.Record) error {
	var events []*wire.Event
	for _, last := range lastChunks {
		c := last.Chunk
		g := event.Generation{
			Path: c.Path, State: event.Skipped, ID: c.ID, Created: c.Created, Updated: time.Now().UTC(),
			Chunks: event.Chunks{Missing: []event.Range{}}, Source: c.Source, Meta: event.Metadata(c.Meta),
			Reason: "left out by the " + f.holder + "'s --include or --exclude", Site: f.site, Resend: c.Resend,
		}
		if c.Last { // and not only named by a record that was not opened
			g.Size, g.Chunks.Total = &c.Size, new(max(c.Index+1, (c.Size+c.ChunkSize-1)/c.ChunkSize))
		}
		if refusal := last.Refusal; refusal != nil && refusal.Untrusted { // anyone may have named this generation
			g.Key, g.Source, g.Meta = refusal.KeyID, "", nil
		}
		e := event.New(event.TypeSkipped, f.group, g)
		body, err := json.Marshal(e)
		if err != nil {
			return err
		}
		events = append(events, &wire.Event{Id: e.ID, Path: c.Path, ReplyTo: c.ReplyTo, Body: body})
	}
	return f.notify(ctx, events)
}

// cancelLeftOut ends the half-received files that the filter no longer admits. Their other
// chunks will be skipped, so they would keep their space and seem to wait for their senders.
func (w *Worker) cancelLeftOut(ctx context.Context) error {
	c := w.config
	if c.Filter.Empty() {
		return nil
	}
	for query := (api.Query{State: api.Receiving}); ; {
		page, err := c.Coordinators.Files(ctx, query)
		if err != nil {
			return err
		}
		for _, file := range page.Files {
			if c.Filter.Admits(file.Path) {
				continue
			}
			c.Log.Warn("cancelling a half-received file that --include or --exclude now leaves out", "path", file.Path)
			if _, err := c.Coordinators.Cancel(ctx, file.Path); err != nil {
				if refusal, ok := errors.AsType[*api.Error](err); !ok || refusal.Status != http.StatusConflict {
					return err
				}
				c.Log.Warn("the file could not be cancelled", "path", file.Path, "error", err)
			}
		}
		if query.After = page.Next; query.After == "" {
			return nil
		}
	}
}
