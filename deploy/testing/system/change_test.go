package system

import (
	"testing"

	"chunkline/coordinator/api"
	"chunkline/deploy/testing/rig"
)

// change sets the pipeline, and expects the worker to stop over the flag that then differs.
func (p *pipeline) change(flag, value string) {
	p.t.Helper()
	old := p.Workers()[0]
	mentions(p.t, p.run(0, "pipeline", "set", flag, value).Stdout, value)
	result, err := old.Result(p.ctx)
	must(p.t, err)
	if result.Status != 1 {
		p.t.Errorf("a worker with the old %s ended with status %d", flag, result.Status)
	}
	mentions(p.t, result.Stderr, "serves another pipeline", flag)
	mentions(p.t, p.run(0, "pipeline", "show").Stdout, value)
}

func TestWrongDestinationIsCorrected(t *testing.T) {
	p := start(t, rig.Config{})
	p.addWorker("--dest", "s3://"+p.Bucket+"/wrong")
	astray, inParts, inSegments := small("astray"), large("in parts"), small("in segments")
	p.stage(astray.All(2), stripe(inParts, 0), inSegments.Records(1, 0, 1))
	p.reaches(astray, api.Published)
	p.holds("wrong/astray", astray.Data)

	p.change("--dest", "s3://"+p.Bucket)
	p.addWorker()
	p.produce(stripe(inParts, 1), inSegments.Records(1, 2))
	p.arrives(inParts, inSegments)
	p.absent(astray)
	p.run(0, "replay", "--all")
	p.returns(astray)
	p.quiet()
}

func TestGuaranteeIsChanged(t *testing.T) {
	p := start(t, rig.Config{Workers: 1})
	earlier, later := small("earlier"), small("later")
	p.stage(earlier.Records(0, 0, 1))

	p.change("--guarantee", "at-least-once")
	p.addWorker("--guarantee", "at-least-once")
	p.produce(earlier.Records(0, 2), later.Records(1, 0, 1))
	p.arrives(earlier)
	p.awaitStatus("the unfinished file to hold its offsets back", func(s api.Status) bool {
		return len(s.Floors) == 1 && s.Floors[0].Path == later.Path
	})
	if lag, err := p.Lag(p.ctx); err != nil || lag < 2 {
		t.Errorf("the lag is %d (error: %v), though two chunks are undelivered", lag, err)
	}
	p.produce(later.Records(1, 2))
	p.arrives(later)
	p.quiet()
}
