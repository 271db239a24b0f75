package simulation

import (
	"slices"
	"time"
)

func (w *world) injectFaults() {
	pace := pick(w, time.Second, 4*time.Second, 15*time.Second)
	for at := w.between(0, pace); at < w.storm; at += w.between(0, 2*pace) {
		w.after(at, w.fault)
	}
	if w.damage {
		w.every(lease/2, func() bool {
			if w.stormy {
				pick(w, w.store.damageSegment, w.store.damageUpload)()
			}
			return w.stormy
		})
	}
	for range 3 {
		w.after(w.between(0, w.storm), func() { w.kafka.elect(pick(w, w.kafka.logs...), w.truncates) })
	}
	if w.trustAt > 0 {
		w.every(2*lease, w.coordinator.retryDeadLetters)
	}
	if w.amnesia {
		w.after(w.between(0, w.storm/2), w.backUpAndForget)
	}
	if w.edits {
		for range 4 {
			w.after(w.between(0, w.storm), w.editAFile)
		}
	}
	if w.refusals {
		w.after(w.between(0, w.storm/2), func() { pick(w, w.paths...).refused = true })
	}
}

func (w *world) backUpAndForget() {
	// For a partition that a backup does not know, the group's offset counts.
	if slices.ContainsFunc(w.kafka.logs, func(t *partition) bool { return t.group.Offset < 0 }) {
		return
	}
	var backup []byte
	if w.chance(0.5) {
		backup = snapshot(w.coordinator.ledger)
	}
	w.after(w.between(0, w.storm/2), func() { w.coordinator.forget(backup) })
}

func (w *world) fault() {
	w.seen["faults"]++
	var victim *process
	if len(w.processes) > 0 {
		victim = pick(w, w.processes...)
	}
	switch kind := w.rng.IntN(11); {
	case kind == 0 && victim != nil:
		victim.crash()
		w.after(w.between(0, lease), w.startProcess)
	case kind == 1 && victim != nil:
		victim.freeze(w.between(0, 4*lease))
	case kind == 2 && victim != nil && !victim.leaving:
		victim.leaving = true
		victim.onLoop(victim.session.Drain)
		w.after(w.between(0, lease), w.startProcess)
	case kind == 3:
		w.kafka.rebalance()
	case kind == 4:
		w.coordinator.depose()
	case kind == 5:
		w.logf("the store goes down")
		w.store.downUntil = w.now + w.between(0, 2*lease)
	case kind == 6:
		w.logf("Kafka goes down")
		w.kafka.downUntil = w.now + w.between(0, 2*lease)
	case kind == 7 && w.replays:
		w.kafka.rewind()
	case kind == 8 && w.replays:
		w.coordinator.replay(pick(w, w.paths...).name, false)
	case kind > 8 && w.gaps:
		t := pick(w, w.kafka.logs...)
		t.start += w.rng.Int64N(int64(len(t.records)) - t.start + 1)
		w.logf("partition %d now starts at %d", t.id.Number, t.start)
	}
}

// calm stops the faults, lets those under way play out, and mends the store.
func (w *world) calm() {
	w.logf("calm")
	w.stormy = false
	w.runFor(6 * lease)
	for _, p := range w.paths {
		p.refused = false
	}
	for _, p := range append([]*process(nil), w.processes...) {
		if p.leaving {
			p.crash() // as its deadline would have
		}
	}
	w.kafka.rebalance()
}
