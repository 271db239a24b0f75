package dir

import "runtime"

// HoldSyncs keeps the next round of syncs from beginning. The function that it returns waits for n requests, and lets it begin.
func (d *Directory) HoldSyncs() (release func(n int)) {
	g := &d.volume.Load().syncs
	g.turn.Lock()
	return func(n int) {
		defer g.turn.Unlock()
		for waiting := 0; waiting < n; runtime.Gosched() {
			g.mu.Lock()
			if g.next != nil {
				waiting = len(g.next.requests)
			}
			g.mu.Unlock()
		}
	}
}
