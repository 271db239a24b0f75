package ledger_test

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"chunkline/coordinator/api/wire"
	"chunkline/source/roster"
)

// These lines of a transcript are about the site and its senders.
//
//	from SENDER                        who sends the files that follow
//	resend NAME N                      that NAME's next records are of that resend; 0 for the original ones
//	folder NAME SINCE|unknown SITE...  where a marker's folder begins, and the sites at which it is complete
//	ask NAME                           a request for NAME's receipt
//	heartbeat SENDER INTERVAL [OWED]   with OWED, it quotes the checkpoint that the last "roster" showed
//	acknowledge [SENDER]               the gaps up to that checkpoint, or a silent sender
//	roster                             the site's entry
type siteActor struct {
	sender, checkpoint string
	resends            map[string]int64
}

func (a *actor) actAsSite(words []string) (answers []string, known bool) {
	number := func(i int) int64 {
		n, err := strconv.ParseInt(words[i], 10, 64)
		if err != nil {
			a.Fatal(err)
		}
		return n
	}
	switch words[0] {
	case "from":
		a.sender = words[1]
	case "resend":
		if a.resends == nil {
			a.resends = map[string]int64{}
		}
		a.resends[words[1]] = number(2)
	case "folder":
		folder := &wire.Folder{Complete: words[3:]}
		if words[2] != "unknown" {
			folder.Since = []int64{number(2)}
		}
		a.markers[words[1]].Folder = folder
	case "ask":
		content := a.contents[words[1]]
		f := report(words[1], content, 0, 0, content).File
		a.describeSender(words[1], f)
		f.Resend = 0
		a.apply("w1", &wire.Op{Kind: &wire.Op_Ask{Ask: &wire.Ask{File: f}}})
	case "heartbeat":
		a.now = a.now.Add(time.Millisecond)
		beat := &wire.SenderBeat{Topic: "t", Source: words[1], Id: words[1], Time: timestamppb.New(a.now), Interval: number(2) * int64(time.Second)}
		if len(words) > 3 {
			beat.Owed, beat.Checkpoint = number(3), a.checkpoint
		}
		a.apply("w1", &wire.Op{Kind: &wire.Op_SenderBeat{SenderBeat: beat}})
	case "acknowledge":
		op := &wire.Acknowledge{Checkpoint: a.checkpoint}
		if len(words) > 1 {
			op.Sender = &words[1]
		}
		answers = describe(a.apply("", &wire.Op{Kind: &wire.Op_Acknowledge{Acknowledge: op}}))
	case "roster":
		answers = a.showRoster()
	default:
		return nil, false
	}
	return answers, true
}

func (s *siteActor) describeSender(name string, f *wire.File) {
	f.Source, f.Resend = s.sender, s.resends[name]
}

func (a *actor) showRoster() (lines []string) {
	for _, e := range a.ledger.Roster() {
		a.checkpoint = e.Checkpoint
		lines = append(lines, fmt.Sprintf("site %s, topic %s%s, checkpoint %s, %d unfinished, %d asks", e.Site, e.Topic, e.TopicID, e.Checkpoint, e.Unfinished, e.Asks))
		for _, p := range e.Partitions {
			lines = append(lines, fmt.Sprintf("partition %d: began at %d, waived %t, read to %d, gaps %v", p.Number, p.Began, p.Waived, p.Read, p.Gaps))
		}
		for _, s := range e.Senders {
			lines = append(lines, fmt.Sprintf("sender %s: owes %d, stopped %t, silent %t", s.Name, s.Owed, s.Stopped, s.Silent))
		}
	}
	if s := a.ledger.Status(); s.OpenGaps > 0 {
		lines = append(lines, fmt.Sprintf("%d open gaps, awaiting %q", s.OpenGaps, s.AwaitedSenders))
	}
	return lines
}

func TestOneWorkerIsHandedTheRosterWhenItIsDue(t *testing.T) {
	a := blankActor(t)
	for _, line := range []string{
		`leader op upgrade {version: 4}`, `w1 op join {topics: "t" group: "g" directory: "north"}`, `w1 op position {partition {topic: "t"} log_end: 9}`,
	} {
		a.act(strings.Fields(line))
	}
	made, problems := map[string]int64{}, map[string][]string{}
	// beat returns the entry that the worker is handed after a while, if any.
	beat := func(worker string, after time.Duration, caughtUp bool) *roster.Entry {
		a.now = a.now.Add(after)
		handed := a.leader.Heartbeat(a.ledger, &wire.Beat{
			Epoch: "e", Worker: worker, RosterMade: made[worker], Partitions: 1, Problems: problems[worker],
			Readings: []*wire.Beat_Reading{{Topic: "t", CaughtUp: caughtUp, End: 9}},
		}, a.now).Roster
		if handed == nil {
			return nil
		}
		made[worker] = handed.Made
		e, err := roster.Decode(handed.Entries[0])
		if err != nil {
			t.Fatal(err)
		}
		return &e
	}
	expect := func(when string, e *roster.Entry, handed bool) {
		t.Helper()
		if (e != nil) != handed {
			t.Fatalf("%s the worker is handed %+v", when, e)
		}
	}

	logged := len(a.entries)
	first := beat("w1", 0, false)
	if expect("at the start", first, true); first.Site != "north" || first.CaughtUp || first.Behind() != 9 || !first.Written.Equal(a.now) {
		t.Errorf("the first entry is %+v", first)
	}
	expect("as a second one", beat("w2", 0, false), false)
	expect("without news", beat("w1", time.Second, false), false)
	made["w1"] = 0
	expect("after a lost reply", beat("w1", time.Second, false), true)
	expect("soon after the start", beat("w1", time.Second, false), true)
	caughtUp := beat("w1", time.Second, true)
	if expect("on catching up", caughtUp, true); !caughtUp.CaughtUp {
		t.Errorf("the entry is %+v", caughtUp)
	}
	expect("soon after that", beat("w1", 3*time.Second, true), true)
	expect("while idle", beat("w1", roster.RenewEvery-time.Second, true), false)
	expect("in time for a renewal", beat("w1", time.Second, true), true)
	if len(a.entries) != logged {
		t.Errorf("the roster has cost %d log entries", len(a.entries)-logged)
	}

	a.act(strings.Fields(`w1 op position {partition {topic: "t"} log_start: 5 log_end: 9}`))
	gap := beat("w1", time.Second, true)
	if expect("after a gap", gap, true); len(gap.Problems) != 1 || !strings.Contains(gap.Problems[0], "acknowledge gaps") || gap.Checkpoint == first.Checkpoint {
		t.Errorf("the entry is %+v", gap)
	}
	problems["w1"] = []string{"Kafka"}
	expect("that has a problem", beat("w1", time.Second, true), false)
	expect("that takes over", beat("w2", 0, true), true)
}
