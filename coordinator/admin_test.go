package coordinator_test

import (
	"fmt"
	"sync"
	"testing"

	"chunkline/coordinator/api"
)

func TestPipelineChangesAtTheSameTimeAllHold(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 1)
	join(t, c.api, "w")
	for round := range 20 {
		name := fmt.Sprint("n", round)
		var changing sync.WaitGroup
		for _, change := range []api.Pipeline{{Group: name}, {Dest: "s3://b/" + name}, {EventsTopic: name}} {
			changing.Go(func() {
				if _, err := c.api.SetPipeline(t.Context(), change); err != nil {
					t.Error(err)
				}
			})
		}
		changing.Wait()
		if got := must(c.api.Status(t.Context()))(t).Pipeline; got.Group != name || got.Dest != "s3://b/"+name || got.EventsTopic != name {
			t.Fatalf("after three changes to %s the pipeline is %+v", name, got)
		}
	}
}
