package output

import (
	"strings"
	"testing"

	"chunkline/coordinator/api"
	"chunkline/source/roster"
)

func TestStatusGivesNoFigureThatItDoesNotHave(t *testing.T) {
	lacking := api.Mirror{Mirror: roster.Mirror{Prefix: "app", State: roster.Pending, Lacks: 3}, Why: "they are on their way"}
	for name, c := range map[string]struct {
		status       api.Status
		want, unwant string
	}{
		"an unread ledger": {api.Status{AnsweredBy: "c1"}, "Files not known", "0 published"},
		"an unknown lag":   {api.Status{Leader: "c1", Progress: api.Progress{State: api.NotKnown, Reason: "why"}}, "Lag not known: why", "caught up"},
		"a cut list":       {api.Status{Leader: "c1", Gaps: 70, RecentGaps: make([]api.Gap, 50)}, "(5 of 70 are shown)", "50 of"},
		"a whole list":     {api.Status{Leader: "c1", Gaps: 2, RecentGaps: make([]api.Gap, 2)}, "GAP TIME", "are shown"},
		"a receiver":       {api.Status{Leader: "receiver", Receiver: true, Nodes: make([]api.Node, 1), Mirrors: []api.Mirror{lacking}}, "app pending none 3 they are", "NODE"},
	} {
		var out strings.Builder
		if err := Print(&out, false, c.status, Status); err != nil {
			t.Fatal(err)
		}
		if got := strings.Join(strings.Fields(out.String()), " "); !strings.Contains(got, c.want) || strings.Contains(got, c.unwant) {
			t.Errorf("%s gives this, want %q and not %q:\n%s", name, c.want, c.unwant, &out)
		}
	}
}
