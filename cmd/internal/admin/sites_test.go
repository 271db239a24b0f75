package admin

import (
	"fmt"
	"strings"
	"testing"
	"time"

	shared "chunkline/source/kafka"
	"chunkline/source/roster"
)

func TestASenderIsSilentOnlyIfASiteThatHasItsLastHeartbeatSaysSo(t *testing.T) {
	now := time.Now()
	heard := func(name string, age time.Duration, silent bool) roster.Sender {
		return roster.Sender{Name: name, Heard: now.Add(-age), Silent: silent, Owed: 1}
	}
	var report Sites
	report.add("t", []roster.Entry{
		{Group: "away", Written: now.Add(-time.Hour), CaughtUp: true, TopicID: "1", Partitions: []roster.Partition{{Read: 4, End: 4}},
			Senders: []roster.Sender{heard("back", 2*time.Hour, true), heard("unheard", time.Hour, false), heard("dead", time.Hour, false)}},
		{Group: "well", Written: now, CaughtUp: true, TopicID: "1", Problems: []string{"a gap"},
			Senders: []roster.Sender{heard("back", time.Second, false), heard("dead", time.Hour, true), {Name: "done", Stopped: true}}},
	}, &chunkLog{"1", map[shared.PartitionID]int64{{Number: 0}: 10, {Number: 1}: 1}}, now)
	var got []string
	for _, s := range report.Sites {
		got = append(got, fmt.Sprint(s.Group, " ", s.State, " ", s.Behind, " ", s.Owed))
	}
	for _, s := range report.Senders {
		got = append(got, s.Name+" "+string(s.State))
	}
	if got, want := strings.Join(got, ", "), "away silent 7 3, well running 0 2, back running, dead silent, done stopped, unheard unknown"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	if len(report.Problems) != 3 {
		t.Errorf("want the silent site, the gap and the silent sender, got %q", report.Problems)
	}
}
