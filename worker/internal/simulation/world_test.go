package simulation

import (
	"io"
	"slices"
	"time"

	"chunkline/coordinator/api/wire"
	"chunkline/source/event"
	"chunkline/source/roster"
)

const (
	lease = 4 * time.Second
	// calmLimit is how long the pipeline has to come to rest once faults stop.
	// The slowest honest way is an expiry, then the last recheck, then sweeps.
	calmLimit = 300 * lease
)

const (
	exactlyOnce = wire.Guarantee_GUARANTEE_EXACTLY_ONCE
	atLeastOnce = wire.Guarantee_GUARANTEE_AT_LEAST_ONCE
	atMostOnce  = wire.Guarantee_GUARANTEE_AT_MOST_ONCE
)

// world is one pipeline, with the truth about what was sent to it.
type world struct {
	*clock
	plan
	group   string
	onEvent func(*generation, event.Event) // is told of each event that reaches Kafka
	// site is its id, and onRoster is told of each entry that it writes. Both are set only for a site on a roster.
	site     string
	onRoster func(roster.Entry)
	// awayUntil is when its workers can start again.
	awayUntil time.Duration
	mirror    *replica // nil unless it is sent one

	paths       []*path
	kafka       *broker
	store       *store
	coordinator *coordinator
	processes   []*process
	started     int
	unsent      int // records that a sender has yet to produce
}

// plan is the character of a seed. Each has only some kinds of trouble, so that
// the checks which that trouble would blunt stay sharp on the others.
type plan struct {
	storm      time.Duration
	workers    int
	partitions int
	mishap     float64 // the chance of each thing that can go wrong with a call
	landing    landing
	consumer   bool // removes delivered objects
	damage     bool // hits staged data
	refusals   bool
	replays    bool
	forgetful  bool // the ledger remembers one finished path
	impatient  bool // generations expire while their senders pause
	// trims makes Kafka delete records as soon as they are committed, so only
	// what was truly staged can arrive. gaps makes it delete any.
	trims, gaps bool
	badRecords  bool
	// truncates makes leader elections unclean. noEpochs has Kafka tell no leader epochs.
	truncates, noEpochs bool
	// format is the ledger's. It is the newest, except where a test shows that a check fails under older rules.
	format uint32

	// directory makes the destination one. A rename lands at once.
	directory bool
	// soleWriter has the directory take parts, and stagesInDirectory puts the staging area on a disk that can fill or hang.
	soleWriter, stagesInDirectory bool
	// container makes the bucket one in Azure, and unsigned leaves its commits without an expiry. keepsBlocks has a
	// commit discard no other blocks, to show that the check of P2 can fail.
	container, unsigned, keepsBlocks bool
	guarantee                        wire.Guarantee
	executes                         bool
	// deltas has senders refer to the chunks of the last generation that was published.
	deltas bool
	// chains has them send deltas without waiting for this pipeline, and fickle has them cancel generations or die.
	chains, fickle bool
	// backlog keeps each partition from being read until some time in the storm.
	backlog bool
	// trustAt is until when a key and a trust entry are missing.
	trustAt time.Duration
	// amnesia restores the ledger from an old backup or wipes it.
	amnesia bool
	// lineages has senders reuse names for different files and send from pipes, and edits has users change the destination.
	lineages, edits bool
	keepVersions    int32
	// losesKept has the store only pretend to keep files, to show that the check of P8 can fail.
	losesKept bool
}

func (w *world) drawPlan() {
	p := &w.plan
	p.storm, p.workers = w.between(20*time.Second, 50*time.Second), 1+w.rng.IntN(3)
	p.partitions = 1 + w.rng.IntN(4)
	p.mishap = pick(w, 0, 0.005, 0.02, 0.06)
	p.landing = pick(w, atOnce, atOnce, slowly, unchecked)
	p.guarantee = pick(w, exactlyOnce, exactlyOnce, exactlyOnce, atLeastOnce, atLeastOnce, atMostOnce)
	p.executes = w.chance(0.3)
	p.format = wire.Version
	switch w.rng.IntN(9) {
	case 3:
		p.amnesia, p.landing, p.guarantee = true, atOnce, pick(w, exactlyOnce, atLeastOnce)
		return
	case 0:
		p.forgetful, p.landing, p.guarantee = true, pick(w, atOnce, slowly), exactlyOnce
		return
	case 1, 2:
		p.trims = true
	default:
		p.damage, p.refusals, p.replays = w.chance(0.4), w.chance(0.25), w.chance(0.3)
		p.impatient, p.badRecords, p.gaps = w.chance(0.25), w.chance(0.4), w.chance(0.15)
		p.truncates = w.chance(0.3)
	}
	p.consumer = p.landing == atOnce && w.chance(0.6)
}

func newWorld(seed uint64, trace io.Writer) *world {
	w := &world{clock: newClock(seed, trace), group: "g"}
	w.onEvent = w.hear
	w.drawPlan()
	if seed%5 == 3 {
		w.directory, w.landing = true, atOnce
		w.soleWriter, w.stagesInDirectory = seed%3 == 0, seed%3 != 1
	}
	w.drawContainer()
	w.deltas, w.chains, w.fickle = seed%7 == 3, seed%7 == 1, seed%7 == 2
	if w.backlog = (w.chains || w.fickle) && w.chance(0.7); w.chains {
		// A delta that waits needs its records, and its base at the destination.
		w.trims, w.consumer = false, false
	}
	if keepsRecords := !w.trims && !w.gaps && !w.truncates; seed%7 >= 5 && keepsRecords && !w.amnesia && !w.forgetful {
		w.trustAt = w.between(1, w.storm)
	}
	if w.lineages = seed%11 < 3 || seed%11 == 5; seed%11 == 4 || seed%11 == 5 {
		w.keepVersions = 2
	}
	w.edits = seed%13 < 3 && w.landing == atOnce && !w.deltas && !w.chains
	return w
}

func simulate(seed uint64, trace io.Writer) (tally, error) {
	if seed%7 == 4 {
		f := newFleet(newClock(seed, trace))
		return f.seen, f.run()
	}
	w := newWorld(seed, trace)
	return w.seen, w.run()
}

// run runs the seed to its end, or to the first broken promise.
func (w *world) run() error {
	return w.guard(func() {
		w.setUp()
		w.planFiles()
		w.start()
		w.runFor(w.storm)
		w.calm()
		w.awaitRest(w.unrest)
		if slices.ContainsFunc(w.paths, func(p *path) bool { return p.landedLate }) { // only the last recheck may find it
			w.runFor(61 * lease)
			w.awaitRest(w.unrest)
		}
		if w.replays || w.refusals {
			w.coordinator.replay("", !w.replays)
			w.awaitRest(w.unrest)
		}
		w.finish()
	})
}

func (w *world) setUp() {
	w.logf("%s: %+v", w.group, w.plan)
	w.kafka, w.store = newBroker(w), newStore(w)
	w.coordinator = newCoordinator(w, w.seed%4 == 0)
}

func (w *world) start() {
	for range w.workers {
		w.after(w.between(0, 3*time.Second), w.startProcess)
	}
	w.injectFaults()
}

func (w *world) finish() {
	w.checkOutcome()
	for len(w.processes) > 0 {
		w.processes[0].crash()
	}
}

// unlucky is the chance of a mishap, while there are any.
func (w *world) unlucky() bool { return w.stormy && w.chance(w.mishap) }

func pick[T any](w *world, choices ...T) T { return choices[w.rng.IntN(len(choices))] }
