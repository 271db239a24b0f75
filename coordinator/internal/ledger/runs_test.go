package ledger_test

import (
	"fmt"
	"testing"
	"time"

	"chunkline/coordinator/api/wire"
)

func TestRunsThatFailTogetherComeBackApart(t *testing.T) {
	const runs = 20
	d := newDriver(t)
	d.apply("", &wire.Op{Kind: &wire.Op_Upgrade{Upgrade: &wire.Upgrade{Version: 3}}})
	d.apply("w", &wire.Op{Kind: &wire.Op_Join{Join: &wire.Pipeline{Topics: []string{"t"}, Group: "g", Dest: "s3://b", Executors: []string{"webhook"}}}})
	for i := range runs {
		d.publish(fmt.Sprint(i, "/1"), int64(i))
	}
	// finishDue ends each run that is due, with the given error if there is one, and counts them.
	finishDue := func(trouble *wire.TaskError) (due int) {
		d.request++
		for _, task := range d.apply("w", &wire.Op{Kind: &wire.Op_Claim{Claim: &wire.Claim{Request: d.request, Most: runs, Runs: true}}}).Tasks {
			finish := &wire.Finish{Token: task.Token, Outcome: &wire.Finish_Done{Done: &wire.Done{}}}
			if trouble != nil {
				finish.Outcome = &wire.Finish_TaskError{TaskError: trouble}
			}
			d.apply("w", &wire.Op{Kind: &wire.Op_Finish{Finish: finish}})
			due++
		}
		return due
	}
	if failed := finishDue(&wire.TaskError{Reason: "429", RetryAfter: int64(100 * time.Second)}); failed != runs {
		t.Fatalf("%d of %d runs were leased", failed, runs)
	}

	d.pass(99*time.Second, true)
	early := finishDue(nil)
	d.pass(13*time.Second, true)
	first := finishDue(nil)
	d.pass(14*time.Second, true)
	second := finishDue(nil)
	if early != 0 || first < runs/4 || second < runs/4 || first+second != runs {
		t.Errorf("%d runs came back before Retry-After, %d in the first half of the jitter and %d in the second", early, first, second)
	}
}
