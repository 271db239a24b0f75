package wire

import (
	"fmt"
	"strconv"
	"strings"
)

// segmentFormat opens a segment's name. A segment of this format is the bytes
// of its chunks and nothing else; the ledger knows where each begins.
const segmentFormat = "s1"

// SegmentName returns a name for a worker's nth segment. It carries the epoch
// and the sweep round, by which the ledger can refuse a report that comes
// after the segment may have been swept.
func (t *Terms) SegmentName(worker string, n uint64) string {
	return fmt.Sprintf("%s.%s.%d.%s.%d", segmentFormat, t.Epoch, t.Round, worker, n)
}

// ParseSegmentName returns what SegmentName put into name.
func ParseSegmentName(name string) (epoch string, round uint64, ok bool) {
	fields := strings.SplitN(name, ".", 4)
	if len(fields) < 4 || fields[0] != segmentFormat {
		return "", 0, false
	}
	round, err := strconv.ParseUint(fields[2], 10, 64)
	return fields[1], round, err == nil
}
