package ledger

import (
	"bufio"
	"fmt"
	"io"

	"github.com/google/btree"
	"google.golang.org/protobuf/encoding/protodelim"
	"google.golang.org/protobuf/encoding/protowire"

	"chunkline/coordinator/internal/ledger/internal/state"
)

const writeSize = 128 << 10

// Snapshot is the ledger at one moment. It may be written while the ledger
// goes on changing.
type Snapshot struct {
	head   []byte
	rows   *btree.BTreeG[*row]
	active map[*row][]byte // these rows go on changing, and must not be read
}

// Snapshot takes time in proportion to the paths that have work under way;
// the others are shared.
func (l *Ledger) Snapshot() *Snapshot {
	l.head.Version, l.head.Paths = l.Version(), int64(l.paths.rows.Len())
	s := &Snapshot{head: encode(l.head), rows: l.paths.rows.Clone(), active: make(map[*row][]byte, len(l.paths.active))}
	l.head.Paths = 0
	for p, r := range l.paths.rowOf {
		s.active[r] = encode(p)
	}
	return s
}

// Write writes the snapshot. Equal ledgers give equal bytes.
func (s *Snapshot) Write(w io.Writer) error {
	out := bufio.NewWriterSize(w, writeSize)
	write := func(message string) bool {
		_, err := out.Write(protowire.AppendString(out.AvailableBuffer(), message))
		return err == nil // Flush returns it
	}
	write(string(s.head))
	s.rows.Ascend(func(r *row) bool {
		if data, active := s.active[r]; active {
			return write(string(data))
		}
		return write(r.data)
	})
	return out.Flush()
}

// Restore returns the ledger of which r is a snapshot.
func Restore(r io.Reader) (*Ledger, error) {
	in, options := bufio.NewReader(r), protodelim.UnmarshalOptions{MaxSize: -1}
	l := New()
	if err := options.UnmarshalFrom(in, l.head); err != nil {
		return nil, fmt.Errorf("read snapshot header: %w", err)
	}
	if err := checkVersion("snapshot", l.head.Version); err != nil {
		return nil, err
	}
	for _, name := range l.head.Garbage {
		l.segments[name] = 0
	}
	for _, hash := range l.head.Ended {
		l.ended[hash] = true
	}
	for n, r := range l.head.Runs {
		l.enterRun(n, r)
	}
	for _, e := range l.head.Events {
		l.holdOffsets(e, +1)
	}
	for i := range l.head.Paths {
		p := &state.Path{}
		if err := options.UnmarshalFrom(in, p); err != nil {
			return nil, fmt.Errorf("read path %d of the snapshot's %d: %w", i+1, l.head.Paths, err)
		}
		for _, g := range p.Generations {
			for _, e := range g.Extents {
				l.link(e)
			}
		}
		l.paths.restore(p)
	}
	l.head.Paths = 0
	return l, nil
}
