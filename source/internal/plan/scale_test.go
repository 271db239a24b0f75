package plan_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"chunkline/source/event"
	"chunkline/source/internal/model"
	"chunkline/source/internal/plan"
	"chunkline/source/plantest"
	"chunkline/source/roster"
)

// fleet is a watcher whose files all lie in one partition, the nth at offset n, and which every site has published.
type fleet struct {
	*plantest.Sender
	sites                  []roster.Entry
	beats, inspects, saves int
}

func nameOf(i int) string { return fmt.Sprintf("d%03d/f%03d", i/1000, i%1000) }

func newFleet(files, sites int) *fleet {
	f := &fleet{Sender: plantest.New(time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC))}
	var receipts []model.Receipt
	for i := range sites {
		id := fmt.Sprintf("site-%02d", i)
		f.sites = append(f.sites, roster.Entry{Site: id, Group: id, CaughtUp: true, Partitions: []roster.Partition{{Read: int64(files)}}})
		receipts = append(receipts, model.Receipt{Site: id, Group: id, Answer: model.Published})
	}
	for i := range files {
		name := nameOf(i)
		f.Write(name, nil)
		f.Journal[name] = model.Entry{
			Path: name, ID: name, State: model.Sent, FileVersion: f.Files[name].Version,
			Span: model.Span{{First: int64(i), Last: int64(i)}}, Receipts: receipts,
		}
	}
	f.OnActions = func(a plan.Actions) {
		if f.inspects, f.saves = f.inspects+len(a.Inspect), f.saves+len(a.Save); a.Beat != nil {
			f.beats++
		}
	}
	return f
}

func (f *fleet) start() {
	f.renew()
	f.Start(plan.Options{Skip: plan.SkipSent, Receipts: true})
	f.Scan()
}

func (f *fleet) renew() {
	for i := range f.sites {
		p := f.sites[i].Partitions[0]
		p.Read++ // as heartbeats make it
		f.sites[i].Written, f.sites[i].Partitions = f.Now, []roster.Partition{p}
	}
	f.SetRoster(roster.Roster{Access: roster.Read, Sites: slices.Clone(f.sites)})
}

func (f *fleet) pass(seconds int) {
	for range seconds {
		f.Tick(f.Now.Add(time.Second))
		f.renew()
	}
}

// finishAll ends the transfers, which must all be resends to one site, and returns their paths.
func (f *fleet) finishAll(t *testing.T, site string) (paths []string) {
	for _, sent := range slices.Clone(f.Sending) {
		if paths = append(paths, sent.Entry.Path); sent.Asks || !slices.Equal(sent.To, []string{site}) {
			t.Fatalf("%s goes to %q (asks: %t), want a resend to %s", sent.Entry.Path, sent.To, sent.Asks, site)
		}
		sent.Wrote(0, 1<<40)
		f.Finish(sent, nil)
	}
	slices.Sort(paths)
	return paths
}

func (f *fleet) publish(site string, paths []string) {
	for _, path := range paths {
		f.Receipt(event.New(event.TypePublished, site, event.Generation{Path: path, ID: path, Site: site}))
	}
}

func TestIdleWatcherOnlyBeatsAndASiteGetsExactlyWhatItLacks(t *testing.T) {
	const files, first, lacking, site = 100_000, 50_000, 100, "site-07"
	f := newFleet(files, 20)
	var want []string
	for i := first; i < first+lacking; i++ {
		e := f.Journal[nameOf(i)]
		e.Receipts = slices.Delete(slices.Clone(e.Receipts), 7, 8)
		f.Journal[e.Path], want = e, append(want, e.Path)
	}
	f.sites[7].Stopped = true
	f.start()

	f.inspects = 0
	f.pass(600)
	if len(f.Sending) > 0 || f.inspects > 0 || f.saves > 0 || f.beats != 10 {
		t.Fatalf("ten idle minutes had %d transfers, %d inspections, %d saves and %d heartbeats, want only 10 heartbeats", len(f.Sending), f.inspects, f.saves, f.beats)
	}

	// The gap is wider than what the site lacks, as when it has been merged with another.
	f.sites[7].Stopped, f.sites[7].Partitions = false, []roster.Partition{{Read: files, Gaps: []roster.Gap{{First: 0, End: first + lacking}}}}
	f.pass(3)
	got := f.finishAll(t, site)
	if !slices.Equal(got, want) {
		t.Errorf("the site was sent %d files, want the %d from %s on", len(got), lacking, want[0])
	}
	f.publish(site, got)
	f.pass(600)
	if len(f.Sending) > 0 || f.inspects > 4*lacking {
		t.Errorf("%d more transfers began, after %d inspections", len(f.Sending), f.inspects)
	}
}

func TestNewSiteIsServedAWindowAtATime(t *testing.T) {
	const files, window, site = 2500, 1024, "site-new"
	f := newFleet(files, 1)
	f.start()
	f.sites = append(f.sites, roster.Entry{Site: site, Group: site, CaughtUp: true, Partitions: []roster.Partition{{Began: files}}})
	f.pass(20)
	first := f.finishAll(t, site)
	if f.pass(30); len(first) != window || len(f.Sending) > 0 {
		t.Fatalf("%d and then %d files went before any answer, want %d", len(first), len(f.Sending), window)
	}

	// A site that answers nothing gets its next window only after a pause.
	if f.pass(80); len(f.Sending) > 0 {
		t.Fatalf("%d files went to a site that has not answered", len(f.Sending))
	}
	all := first
	for got := first; len(got) > 0; all = append(all, got...) {
		f.publish(site, got)
		f.pass(12)
		if got = f.finishAll(t, site); len(got) > window {
			t.Fatalf("%d files went at once", len(got))
		}
	}
	if slices.Sort(all); len(all) != files || len(slices.Compact(all)) != files {
		t.Errorf("%d files went, want each of the %d once", len(all), files)
	}
}
