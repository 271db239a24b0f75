package system

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"testing"

	"chunkline/coordinator/api"
	"chunkline/deploy/testing/rig"
)

func TestAnyNodeForwards(t *testing.T) {
	p := start(t, rig.Config{Coordinators: 3})
	for _, c := range p.Coordinators {
		f, only := small("through "+c.ID), "--coordinators="+c.URL
		worker := p.addWorker(only)
		p.deliver(f)
		mentions(t, p.run(0, "status", only).Stdout, "leader", "follower")
		mentions(t, p.run(0, "files", only, f.Path).Stdout, f.ID)
		p.remove(f)
		p.run(0, "replay", only, f.Path)
		p.returns(f)
		must(t, worker.Stop(stopLimit))
	}
}

func TestOneNodeClusterSurvivesItsRestart(t *testing.T) {
	p := start(t, rig.Config{Coordinators: 1, Workers: 1})
	f := large("file.bin")
	p.stage(stripe(f, 0))
	must(t, p.Coordinators[0].Restart())
	p.produce(stripe(f, 1))
	p.arrives(f)
	p.quiet()
}

func TestFiveNodeClusterSurvivesTheLossOfTwoLeaders(t *testing.T) {
	p := start(t, rig.Config{Coordinators: 5, Workers: 1})
	f := small("file")
	for i := range 2 {
		p.stage(f.Records(0, i))
		p.leader().Kill()
	}
	p.produce(f.Records(0, 2))
	p.arrives(f)
	p.awaitStatus("two of five nodes to be unreachable", func(s api.Status) bool {
		unreachable := 0
		for _, n := range s.Nodes {
			if n.State == "unreachable" {
				unreachable++
			}
		}
		return len(s.Nodes) == 5 && unreachable == 2
	})
	p.quiet()
}

func TestAllCoordinatorsRestartFromSnapshots(t *testing.T) {
	p := start(t, rig.Config{Coordinators: 3, Workers: 1, CoordinatorFlags: []string{"--snapshot-entries", "8"}})
	inParts, inSegments := large("in parts"), small("in segments")
	p.stage(stripe(inParts, 0), inSegments.Records(1, 0, 1))
	// These push the two files' entries out of the log.
	for i := range 10 {
		p.deliver(small(fmt.Sprint("filler-", i)))
	}
	for _, c := range p.Coordinators {
		p.await("a snapshot on "+c.ID, func() error {
			found, err := filepath.Glob(filepath.Join(c.DataDir, "snapshots", "*[0-9]", "meta.json"))
			if len(found) == 0 {
				return cmp.Or(err, errors.New("there is none"))
			}
			return nil
		})
	}
	epoch := p.status().Epoch
	before, err := p.Files(p.ctx)
	must(t, err)

	for _, c := range p.Coordinators {
		must(t, c.Stop(stopLimit))
	}
	for _, c := range p.Coordinators {
		must(t, c.Restart())
	}
	if got := p.status().Epoch; got != epoch {
		t.Errorf("the epoch went from %s to %s", epoch, got)
	}
	after, err := p.Files(p.ctx)
	must(t, err)
	if !reflect.DeepEqual(before, after) {
		t.Errorf("the files were\n%+v\nand are\n%+v", before, after)
	}
	p.produce(stripe(inParts, 1), inSegments.Records(1, 2))
	p.arrives(inParts, inSegments)
	p.quiet()
}

func TestWorkersCarryOnAfterAllCoordinatorsAreWiped(t *testing.T) {
	p := start(t, rig.Config{Coordinators: 3, Workers: 2, ProxyStore: true})
	before, meanwhile := small("before"), large("meanwhile")
	p.deliver(before)
	p.finished()
	epoch := p.status().Epoch

	for _, c := range p.Coordinators {
		c.Kill()
		must(t, os.RemoveAll(c.DataDir))
	}
	p.produce(meanwhile.All(1))
	for _, c := range p.Coordinators {
		must(t, c.Restart())
	}
	if p.status().Epoch == epoch {
		t.Errorf("the epoch is still %s", epoch)
	}
	p.arrives(meanwhile)
	p.deliver(before, small("a"), small("b"))
	p.scale(2)
	p.quiet()
	p.written(before.Path, 1) // an object that carries its generation counts as published
}
