package keeper

import (
	"errors"
	"testing"
	"time"

	"chunkline/source/roster"
)

var noon = time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)

// pipeline returns a claim as it is at a start.
func pipeline(holder, process, group, key string) *claim {
	return &claim{latest: roster.Entry{Site: "s", Holder: holder, Process: process, Group: group, Term: 1, Written: noon}, known: noon, key: key}
}

// written returns the claim's entry as a reader gets it.
func (c *claim) written(after time.Duration) *roster.Entry {
	e := c.entry(noon.Add(after))
	e.Key = c.key
	return &e
}

func TestTheLaterOfTwoLiveHoldersIsRefused(t *testing.T) {
	for name, later := range map[string]*claim{
		"a copied directory":        pipeline("a", "1", "copy", "key"),
		"a copy with another key":   pipeline("a", "1", "copy", "other"),
		"a copy of the state too":   pipeline("h", "1", "first", "key"),
		"a cluster on a copy of it": pipeline("a", "", "copy", ""),
	} {
		first := pipeline("h", "2", "first", "key")
		if !later.begin(first.written(0), noon) || !later.contested {
			t.Fatalf("%s: does not wait for an answer", name)
		}
		if write, err := first.follow(later.written(time.Second), noon); !write || err != nil {
			t.Fatalf("%s: the first holder does not answer (%v)", name, err)
		}
		if _, err := later.follow(first.written(2*time.Second), noon); !errors.Is(err, ErrTaken) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestAHolderThatWasCutOffRefusesItsSuccessorWhenItIsBack(t *testing.T) {
	first, later, now := pipeline("h", "1", "first", ""), pipeline("a", "1", "later", ""), noon.Add(time.Hour)
	if later.begin(first.written(0), now); later.contested {
		t.Error("an answer is awaited from a silent holder")
	}
	if write, err := later.follow(first.written(time.Hour), now); !write || err != nil || later.latest.Refuses != "" {
		t.Fatalf("the successor does not make itself known, or refuses the first: %v", err)
	}
	if _, err := first.follow(later.written(time.Hour), now); err != nil {
		t.Fatal(err)
	}
	if _, err := later.follow(first.written(time.Hour+time.Second), now); !errors.Is(err, ErrTaken) {
		t.Errorf("got %v", err)
	}
}

func TestOnlyARefusalThatIsBelievedStopsASite(t *testing.T) {
	refusal := func(group, key string, age time.Duration) *roster.Entry {
		e := pipeline("h", "", group, key).written(-age)
		e.Refuses = "a/"
		return e
	}
	for name, e := range map[string]*roster.Entry{
		"unsigned": refusal("first", "", 0), "another key's": refusal("first", "other", 0), "replayed": refusal("first", "key", time.Hour),
		"by the ledger that its own group has lost": refusal("own", "key", 0),
	} {
		if _, err := pipeline("a", "", "own", "key").follow(e, noon); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
	c, old := pipeline("a", "", "own", "key"), refusal("first", "key", time.Second)
	c.begin(old, noon)
	if _, err := c.follow(old, noon); err != nil {
		t.Errorf("the refusal of an earlier start counts: %v", err)
	}
}

func TestASiteSignsNoEntryThatAnotherHasWritten(t *testing.T) {
	forged := pipeline("h", "", "own", "other").written(time.Second)
	forged.Exclude, forged.Partitions = []string{"*"}, []roster.Partition{{Waived: true}}
	for _, process := range []string{"", "1"} {
		c := pipeline("h", process, "own", "key")
		if c.begin(forged, noon); c.latest.Exclude != nil || c.latest.Partitions != nil {
			t.Errorf("it would write %+v", c.latest)
		}
	}
}

func TestTheEchoOfAnEarlierEntryDoesNotReplaceTheLedgersNews(t *testing.T) {
	c := pipeline("h", "", "own", "")
	echo := c.written(time.Minute) // this worker's clock is ahead of the leader's
	c.renew(roster.Entry{Site: "s", Holder: "h", Written: noon, CaughtUp: true}, noon)
	if _, err := c.follow(echo, noon); err != nil || !c.entry(noon).CaughtUp {
		t.Errorf("it would write %+v (%v)", c.entry(noon), err)
	}
}
