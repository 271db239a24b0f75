package source_test

import (
	"path/filepath"
	"testing"
	"time"

	"chunkline/source/internal/journal"
	"chunkline/source/internal/model"
)

const year = 365 * 24 * time.Hour

// redate makes f's entry look as if the clock had been ahead when it was written.
func (r *rig) redate(file string, ahead time.Duration, published ...string) time.Time {
	then := time.Now().Add(ahead).UTC()
	j, err := journal.OpenShared(r.Context(), filepath.Join(r.cfg.StateDir, file), topic, r.cfg.Log)
	r.must(err)
	r.must(j.Update(r.Context(), []string{"f"}, func(_ int, e model.Entry) model.Entry {
		e.Created, e.Updated, e.Published = then, then, published
		return e
	}))
	return then
}

func TestWatchSendsAfreshWhatAWrongClockDated(t *testing.T) {
	r := newRig(t)
	data := r.write("f", 10)
	first := r.watchAll()
	r.awaitSent(1)
	r.must(first.stop())
	r.redate("watch.db", 10*year)
	r.watchAll()
	r.awaitSent(2)
	if g := r.expect(r.received()["f"], data, data); g.Created.After(time.Now()) {
		t.Errorf("created %v", g.Created)
	}
}

func TestSendDoesNotResumeWhatAWrongClockDated(t *testing.T) {
	r := newRig(t)
	data, first, release := r.stall("f", r.sendAll)
	r.mentions(first.stop(), "canceled")
	release()
	r.redate("send.db", 10*year)
	r.must(r.sendAll().wait())
	if g := r.expect(r.received()["f"][1:], data); g.Created.After(time.Now()) {
		t.Errorf("created %v", g.Created)
	}
}

func TestCreatedRisesWhenTheClockFallsByMonths(t *testing.T) {
	r := newRig(t)
	r.write("f", 10)
	r.must(r.sendAll().wait())
	last := r.redate("send.db", year/2)
	r.must(r.sendAll().wait())
	r.must(r.sendAll().wait())
	r.expectRising(last)
}

func TestCreatedRisesPastAPublishedGenerationHoweverFarTheClockFalls(t *testing.T) {
	r := newRig(t)
	var last time.Time
	for version := range 3 {
		r.write("f", 10+version)
		watcher := r.watchAll()
		r.awaitSent(version + 1)
		r.must(watcher.stop())
		if version == 0 {
			last = r.redate("watch.db", 10*year, "group")
		}
	}
	r.expectRising(last)
}

func (r *rig) expectRising(first time.Time) {
	generations := r.received()["f"]
	if len(generations) != 3 || !generations[1].Created.After(first) || !generations[2].Created.After(generations[1].Created) {
		r.Errorf("after %v came %v and %v", first, generations[1].Created, generations[len(generations)-1].Created)
	}
}
