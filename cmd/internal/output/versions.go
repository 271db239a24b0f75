package output

import (
	"chunkline/cmd/internal/config"
	"chunkline/cmd/internal/versions"
)

// Versions lays out the versions of a path.
func Versions(t Table, h versions.History) {
	t.row("ID", "CREATED", "SIZE", "WHERE", "ORIGIN", "NAME")
	for _, v := range h.Versions {
		t.row(v.ID, localTime(v.Created), config.ByteSize(v.Size).String(), string(v.Where), string(v.Origin), v.Name)
	}
}

// Got says which version was written, and where.
func Got(t Table, g versions.Got) {
	t.row("wrote " + g.Output + " (" + config.ByteSize(g.Version.Size).String() + "): version " + g.Version.ID + " of " + g.Path + ", from " + localTime(g.Version.Created))
}
