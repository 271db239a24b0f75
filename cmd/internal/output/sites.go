package output

import (
	"fmt"
	"slices"
	"time"

	"chunkline/cmd/internal/admin"
	"chunkline/cmd/internal/config"
	"chunkline/source/roster"
)

// Sites lays out the sites and senders, and then what needs an operator.
func Sites(t Table, s admin.Sites) {
	several := slices.ContainsFunc(s.Sites, func(site admin.Site) bool { return site.Topic != s.Sites[0].Topic })
	row := func(topic string, cells ...string) {
		if several {
			cells = slices.Insert(cells, 0, topic)
		}
		t.row(cells...)
	}
	row("TOPIC", "SITE", "ID", "STATE", "LAST HEARD", "RECORDS BEHIND", "UNFINISHED", "OWED", "DESTINATION")
	for _, site := range s.Sites {
		row(site.Topic, site.Group, site.ID, string(site.State), ago(time.Since(site.LastHeard)),
			fmt.Sprint(site.Behind), fmt.Sprint(site.Unfinished), fmt.Sprint(site.Owed), site.Dest)
	}
	if slices.ContainsFunc(s.Sites, func(site admin.Site) bool { return len(site.Mirrors) > 0 }) {
		t.row()
		row("TOPIC", "MIRROR", "SITE", "APPLIED", "NEWEST", "STATE", "LACKS")
	}
	for _, site := range s.Sites {
		for _, m := range site.Mirrors {
			row(site.Topic, m.Name(), site.Group, manifestName(m.Applied), manifestName(m.Manifest), string(m.State), Count(m.Lacks, "file"))
		}
	}
	if len(s.Senders) > 0 {
		t.row()
		row("TOPIC", "SENDER", "STATE", "LAST HEARTBEAT", "BACKLOG")
	}
	for _, sender := range s.Senders {
		row(sender.Topic, sender.Name, string(sender.State), ago(time.Since(sender.LastHeartbeat)),
			fmt.Sprintf("%s, %s", Count(sender.Backlog, "file"), config.ByteSize(sender.BacklogBytes)))
	}
	t.section(len(s.Problems), "PROBLEMS")
	for _, problem := range s.Problems {
		t.row(problem)
	}
}

// manifestName names a manifest by its time, as its snapshot is.
func manifestName(m roster.Manifest) string {
	if m.ID == "" {
		return "none"
	}
	return m.Created.UTC().Format("2006-01-02T15:04:05.000Z")
}
