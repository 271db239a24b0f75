package ledger_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"chunkline/coordinator/api/wire"
	"chunkline/coordinator/internal/leader"
	"chunkline/coordinator/internal/ledger"
)

func newActor(t *testing.T) *actor {
	a := blankActor(t)
	a.play(fmt.Sprintf("leader op upgrade {version: %d}", wire.Version), `w op join {topics: "t"}`)
	return a
}

func (a *actor) play(lines ...string) {
	for _, line := range lines {
		a.act(strings.Fields(line))
	}
}

func TestOnlyAFileThatGetsNoFurtherIsStuck(t *testing.T) {
	a := newActor(t)
	expect := func(want ...string) []ledger.Stuck {
		t.Helper()
		var got []string
		stuck := a.leader.Stuck(a.ledger, a.now, 10)
		for _, s := range stuck {
			got = append(got, s.Path)
		}
		if !slices.Equal(got, want) {
			t.Fatalf("%q are stuck, want %q", got, want)
		}
		return stuck
	}
	a.play("file idle/1 abc", "file slow/1 abc", "file marker/2 a", "marker marker/2 1000",
		"w segment idle/1 0 a", "w segment slow/1 0 a", "w segment marker/2 0 a", "pass 2m")
	expect() // the group has been behind
	a.play("idle 40s", "w segment slow/1 1 b", "idle 40s")
	expect("idle")

	a.play("w segment idle/1 1 bc")
	for range 6 {
		expect()
		a.request++
		for _, task := range a.apply("w", &wire.Op{Kind: &wire.Op_Claim{Claim: &wire.Claim{Request: a.request, Most: 8}}}).Tasks {
			a.play(fmt.Sprintf(`w op finish {token: %d task_error {reason: "broken"}}`, task.Token))
		}
		a.play("pass 10s")
	}
	if got := expect("idle")[0]; got.Reason != "broken" {
		t.Errorf("the reason is %q", got.Reason)
	}
	a.play("operator op cancel {key ${idle/1}}")
	expect()
}

func TestTheProblemsCountTheStuckFilesThatTheyDoNotName(t *testing.T) {
	a := newActor(t)
	for i := range 7 {
		a.play(fmt.Sprintf("file f%d/1 ab", i), fmt.Sprintf("w segment f%d/1 0 a", i))
	}
	a.play("idle 2m")
	problems := a.leader.Problems(a.ledger, a.ledger.Status(), "", a.now)
	if last := problems[len(problems)-1]; !strings.HasPrefix(last, "more files are stuck, 7 in all") {
		t.Errorf("the problems are %q", problems)
	}
}

func TestADeliveryIsReportedOnceAndIsNeverNegative(t *testing.T) {
	a := newActor(t)
	a.play("file early/1+++++ a", "file late/1 a", "pass 3s")
	for i, c := range []struct {
		name string
		want time.Duration
	}{{"early/1+++++", 0}, {"late/1", 3 * time.Second}} {
		a.play("w whole "+c.name+" 0 a", fmt.Sprintf("w op confirm {token: %d}", i+1), fmt.Sprintf("w op finish {token: %d written {}}", i+1))
		if got := a.ledger.Deliveries(); !slices.Equal(got, []time.Duration{c.want}) {
			t.Errorf("%s took %v, want %v", c.name, got, c.want)
		}
		if a.play("w again"); len(a.ledger.Deliveries()) > 0 {
			t.Errorf("%s is reported twice", c.name)
		}
	}
}

func TestANewLeaderWaitsALeaseBeforeItSaysThatNoWorkerIsRunning(t *testing.T) {
	l, elected := newActor(t).ledger, time.Now()
	term := leader.New(l, elected)
	if outage := term.Outage(l, elected.Add(time.Second)); outage != "" {
		t.Errorf("before any heartbeat was due, the outage is %q", outage)
	}
	if outage := term.Outage(l, elected.Add(time.Hour)); outage != "no worker is running" {
		t.Errorf("an hour later, the outage is %q", outage)
	}
}
