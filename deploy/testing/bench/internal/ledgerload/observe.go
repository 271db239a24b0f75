package ledgerload

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"
)

func (n node) get(ctx context.Context, route string) (string, error) {
	status, body, err := n.Get(ctx, route)
	if err == nil && status != http.StatusOK {
		return "", fmt.Errorf("%s answers %s with %d: %s", n.Name, route, status, body)
	}
	return body, err
}

// metric returns the value of one that has no labels.
func (n node) metric(ctx context.Context, name string) (value float64, err error) {
	text, err := n.get(ctx, "/metrics")
	if err != nil {
		return 0, err
	}
	_, rest, _ := strings.Cut(text, "\n"+name+" ")
	if _, err := fmt.Sscan(rest, &value); err != nil {
		return 0, fmt.Errorf("%s has no metric %s: %w", n.Name, name, err)
	}
	return value, nil
}

// term returns Raft's, which each election raises.
func (c *cluster) term(ctx context.Context) (highest int, err error) {
	for _, n := range c.nodes {
		if !n.Running() {
			continue
		}
		term, err := n.metric(ctx, "chunkline_coordinator_term")
		if err != nil {
			return 0, err
		}
		highest = max(highest, int(term))
	}
	return highest, nil
}

// Snapshot is a finished snapshot in a node's directory.
type Snapshot struct {
	Node         string
	Paths, Bytes int64
}

// largestSnapshot has no paths if the node has no snapshot.
func (n node) largestSnapshot() Snapshot {
	largest := Snapshot{Node: n.Name}
	names, _ := filepath.Glob(filepath.Join(n.dataDir, "snapshots", "*[0-9]", "state.bin")) // the pattern is well formed
	for _, name := range names {
		// One that cannot be read has just been replaced.
		if paths, size, err := readSnapshot(name); err == nil && paths > largest.Paths {
			largest.Paths, largest.Bytes = paths, size
		}
	}
	return largest
}

// readSnapshot takes the number of paths from the header, whose length and version come before it.
func readSnapshot(name string) (paths, size int64, err error) {
	file, err := os.Open(name)
	if err != nil {
		return 0, 0, err
	}
	defer file.Close()
	head := make([]byte, 32)
	if _, err := io.ReadFull(file, head); err != nil {
		return 0, 0, err
	}
	var numbers [5]uint64 // the length, and two tags with their values
	for i := range numbers {
		var n int
		if numbers[i], n = protowire.ConsumeVarint(head); n < 0 {
			return 0, 0, protowire.ParseError(n)
		}
		head = head[n:]
	}
	if numbers[3] == protowire.EncodeTag(2, protowire.VarintType) {
		paths = int64(numbers[4])
	}
	size, err = file.Seek(0, io.SeekEnd)
	return paths, size, err
}
