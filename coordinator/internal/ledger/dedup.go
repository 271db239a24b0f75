package ledger

import (
	"fmt"
	"hash/fnv"
	"slices"

	"chunkline/coordinator/api/wire"
)

// A path holds only its last few generations, while workers may still report thousands
// of earlier ones. So that none is counted twice, the ledger keeps a hash of each
// that has left its path. maxEnded is what eight workers can hold between them.
const maxEnded = 1 << 16

func hashOf(key *wire.Key) uint64 {
	h := fnv.New64a()
	fmt.Fprintf(h, "%s\x00%d.%d\x00%s", key.Path, key.Created.GetSeconds(), key.Created.GetNanos(), key.Id)
	return h.Sum64()
}

func (l *Ledger) hasEnded(key *wire.Key) bool { return len(l.ended) > 0 && l.ended[hashOf(key)] }

func (l *Ledger) rememberEnded(key *wire.Key) {
	if !l.v3() || l.hasEnded(key) {
		return
	}
	if len(l.head.Ended) >= maxEnded {
		for _, hash := range l.head.Ended[:maxEnded/8] {
			delete(l.ended, hash)
		}
		l.head.Ended = slices.Delete(l.head.Ended, 0, maxEnded/8)
	}
	hash := hashOf(key)
	l.head.Ended, l.ended[hash] = append(l.head.Ended, hash), true
}
