package coordinator_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"chunkline/coordinator/api"
	"chunkline/coordinator/api/wire"
)

func TestStatusGivesEachWarningOfTheWorkersOnce(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 1)
	for i := range 7 {
		w := join(t, c.api, fmt.Sprint("w", i))
		beat := &wire.Beat{Epoch: w.terms.Epoch, Worker: w.name, Warnings: []string{"of all"}, Store: []string{"found"}}
		if i == 3 {
			beat.Warnings = append(beat.Warnings, "of one")
		}
		must(w.link.Heartbeat(t.Context(), beat))(t)
	}
	s := must(c.api.Status(t.Context()))(t)
	want := []string{"workers w0, w1, w2, w3, w4 and 2 more: of all", "worker w3: of one"}
	if !slices.Equal(s.Warnings, want) || len(s.Problems) > 0 || !slices.Equal(s.Workers[0].Store, []string{"found"}) {
		t.Errorf("the status is %+v, want the warnings %q", s, want)
	}
}

func TestStatusWarnsOfAnotherClustersCommits(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 1)
	w := join(t, c.api, "w")
	for number := range int32(2) {
		for _, position := range []*wire.Position{{}, {Committed: new(int64(7)), CommittedBy: "other"}} {
			position.Partition, position.LogEnd = &wire.Partition{Topic: "t", Number: number}, 9
			w.submit(&wire.Op{Kind: &wire.Op_Position{Position: position}})
		}
	}
	s := c.status("a leader", func(s api.Status) bool { return s.Leader != "" })
	const want = "another chunkline cluster, other, has committed offsets in this cluster's consumer group for partitions t/0, t/1"
	if len(s.Warnings) != 1 || !strings.HasPrefix(s.Warnings[0], want) || !strings.HasSuffix(s.Warnings[0], "its own --group") {
		t.Errorf("the warnings are %q", s.Warnings)
	}
}
