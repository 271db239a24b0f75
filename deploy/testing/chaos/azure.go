package main

import (
	"context"
	"fmt"
	"net/http"
	"path/filepath"

	"chunkline/deploy/testing/faults"
	"chunkline/deploy/testing/services"
)

func (o *options) azure() bool { return o.dest == "azure" }

// startWithAzurite starts Kafka, and Azurite in place of MinIO.
func (r *run) startWithAzurite(ctx context.Context, dir string) (*services.Set, error) {
	startKafka := services.StartApacheKafka
	if r.brokers > 1 {
		startKafka = services.StartApacheCluster
	}
	var set services.Set
	var err error
	if set.Azure, err = services.StartAzurite(ctx, filepath.Join(dir, "azure")); err == nil {
		set.Kafka, err = startKafka(ctx, filepath.Join(dir, "kafka"))
	}
	if err != nil {
		set.Stop()
		return nil, err
	}
	return &set, nil
}

// tallyCommits is tallyWrites for Azure, where a commit names its generation. It counts
// one of a single block that belongs to no upload as a single write.
func tallyCommits(log []faults.Exchange) writes {
	type generation struct{ name, id string }
	w, seen := writes{requests: len(log), disturbed: map[faults.Fault]int{}}, map[generation]bool{}
	uploaded := map[string]bool{} // whether a name's latest block belongs to an upload
	for _, e := range log {
		if e.Fault != faults.NoFault {
			w.disturbed[e.Fault]++
		}
		switch {
		case e.Status != http.StatusCreated:
		case e.Op == faults.OpPut:
			w.segments++
		case e.Op == faults.OpUploadPart:
			if uploaded[e.Key] = e.UploadID != ""; e.UploadID != "" {
				w.parts++
			}
		case e.Op == faults.OpComplete:
			g := generation{e.Key, e.Header.Get("X-Ms-Meta-Chunkline_id")}
			switch {
			case seen[g]:
				w.twice = append(w.twice, fmt.Sprintf("%s (generation %s)", g.name, g.id))
			case uploaded[e.Key]:
				w.completes++
			default:
				w.puts++
			}
			seen[g] = true
		}
	}
	return w
}
