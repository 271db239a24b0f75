package kafka

import (
	"context"

	"chunkline/source/roster"
)

// WriteRoster implements session.RosterWriter.
func (c *Consumer) WriteRoster(context.Context, []roster.Entry) error { return nil }
