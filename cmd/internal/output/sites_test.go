package output

import (
	"encoding/json"
	"strings"
	"testing"

	"chunkline/cmd/internal/admin"
)

func TestTextFromTheRosterStaysText(t *testing.T) {
	const hostile = "a\x1b[2J\u009b\u202e\x7f\tb\r"
	report := admin.Sites{
		Problems: []string{hostile}, Sites: []admin.Site{{ID: hostile, Group: hostile, Dest: hostile}}, Senders: []admin.Sender{{Name: hostile}},
	}
	for _, asJSON := range []bool{false, true} {
		var out strings.Builder
		if err := Print(&out, asJSON, report, Sites); err != nil || strings.ContainsAny(out.String(), "\x1b\u009b\u202e\x7f\t\r") {
			t.Errorf("got %q and %v", out.String(), err)
		}
		var back admin.Sites
		if asJSON && (json.Unmarshal([]byte(out.String()), &back) != nil || back.Sites[0].Group != hostile) {
			t.Errorf("the JSON has other values: %s", out.String())
		}
	}
}

func TestABacklogOfOneFileIsSingular(t *testing.T) {
	report := admin.Sites{Senders: []admin.Sender{{Backlog: 1, BacklogBytes: 6}, {Backlog: 2, BacklogBytes: 7}}}
	var out strings.Builder
	err := Print(&out, false, report, Sites)
	if got := out.String(); err != nil || !strings.Contains(got, "1 file, 6 B") || !strings.Contains(got, "2 files, 7 B") {
		t.Errorf("got %q and %v", got, err)
	}
}
