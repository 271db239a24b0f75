package system

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"chunkline/coordinator/api"
	"chunkline/deploy/testing/faults"
	"chunkline/deploy/testing/rig"
)

func TestRefusedPathFailsAloneAndReplayDeliversIt(t *testing.T) {
	forBothSizes(t, func(t *testing.T, s size) {
		p := start(t, rig.Config{Workers: 1, ProxyStore: true})
		refused, other := s.file("refused"), small("other")
		p.disturb(faults.Refuse(http.StatusForbidden, "AccessDenied"), func(r faults.Request) bool { return r.Key == refused.Path })
		p.produce(refused.All(0), other.All(0))
		p.arrives(other)
		p.failsAlone(refused)
		p.quiet()
		p.awaitReadiness(p.Workers()[0].Server, http.StatusOK, "")

		p.clearFaults()
		p.remove(other)
		if got := p.run(0, "replay", "--failed").Stdout; got != "replaying refused\n" {
			t.Errorf("replay --failed printed %q", got)
		}
		p.arrives(refused)
		p.quiet()
		p.absent(other)
	})
}

func TestReplayOfAPathAndOfAPrefix(t *testing.T) {
	p := start(t, rig.Config{Workers: 2, ProxyStore: true})
	one, removed, changed, intact, outside := small("one"), large("dir/removed"), small("dir/changed"), small("dir/intact"), small("outside")
	p.deliver(one, removed, changed, intact, outside)
	p.remove(one, removed, outside)
	p.rewrite(changed.Path, func(data []byte) []byte { return data[1:] })

	p.run(0, "replay", one.Path)
	p.returns(one)
	p.absent(removed, outside)

	p.run(0, "replay", "--prefix", "dir/")
	p.returns(removed)
	p.await("the changed object to be replaced", func() error {
		if len(p.exchanges(wrote(changed.Path))) < 2 {
			return errors.New("it was written once")
		}
		return nil
	})
	p.quiet()
	p.arrives(changed, intact)
	p.written(intact.Path, 1)
	p.absent(outside)
}

func TestRewindRestoresAndAResendDoesNot(t *testing.T) {
	forBothSizes(t, func(t *testing.T, s size) {
		p := start(t, rig.Config{Workers: 1, ProxyStore: true})
		taken, kept := s.file("taken"), small("kept")
		p.deliver(taken, kept)
		p.remove(taken)

		p.stage(taken.All(0))
		p.deliver(small("after the resend"))
		p.quiet()
		p.scale(0)
		p.absent(taken)

		var offsets kadm.Offsets
		for partition := range int32(partitions) {
			offsets.AddOffset(p.Topic, partition, 0, -1)
		}
		moved, err := p.Admin.CommitOffsets(p.ctx, p.Group, offsets)
		must(t, cmp.Or(err, moved.Error()))
		p.addWorker()
		p.returns(taken)
		p.quiet()
		p.written(taken.Path, 2)
		p.written(kept.Path, 1)
	})
}

func TestExpiryAndReopening(t *testing.T) {
	forBothSizes(t, func(t *testing.T, s size) {
		p := start(t, rig.Config{Workers: 1, CoordinatorFlags: []string{"--expire-after", "3s"}})
		f := s.file("stalled")
		records, last := f.All(0), f.Count()-1
		p.stage(records[:last])
		p.fails(f, "expired", fmt.Sprint("missing chunks ", last))
		p.quiet()
		p.absent(f)

		p.produce(records[last:])
		p.arrives(f)
		p.quiet()
	})
}

func TestForgottenPathDoesNotGoBack(t *testing.T) {
	forBothSizes(t, func(t *testing.T, s size) {
		p := start(t, rig.Config{Workers: 1, ProxyStore: true, CoordinatorFlags: []string{"--max-paths", "1"}})
		older, newer := s.file("report"), small("report")
		newer.Created = older.Created.Add(1)
		p.deliver(newer)
		p.deliver(small("another"))
		p.await("the path to be forgotten", func() error {
			_, err := p.API.File(p.ctx, newer.Path)
			if refusal, ok := errors.AsType[*api.Error](err); ok && refusal.Status == http.StatusNotFound {
				return nil
			}
			return cmp.Or(err, errors.New("it is remembered"))
		})

		p.produce(older.All(0))
		p.reaches(older, api.Superseded)
		p.quiet()
		p.holds(newer.Path, newer.Data)
		p.written(newer.Path, 1)
	})
}
