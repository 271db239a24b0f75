package main

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"chunkline/deploy/testing/faults"
	"chunkline/deploy/testing/rig"
)

// publishes reports whether a request can make a file visible.
func publishes(r faults.Request) bool {
	return r.Op == faults.OpComplete || r.Op == faults.OpPut && !strings.HasPrefix(r.Key, rig.StagingPrefix)
}

// writes is what the proxy's log says that the store accepted.
type writes struct {
	puts, completes, parts, segments int
	requests                         int
	disturbed                        map[faults.Fault]int
	twice                            []string
}

// tallyWrites knows a generation by its path and CRC, which is all that a
// Complete names. Completing one upload again writes nothing. The one case in
// which a second write is allowed, of an object that a consumer has removed,
// does not arise: this reader removes nothing.
func tallyWrites(log []faults.Exchange) writes {
	type generation struct{ path, crc string }
	w, uploads := writes{requests: len(log), disturbed: map[faults.Fault]int{}}, map[generation]string{}
	for _, e := range log {
		if e.Fault != faults.NoFault {
			w.disturbed[e.Fault]++
		}
		switch {
		case e.Status != http.StatusOK:
		case e.Op == faults.OpUploadPart:
			w.parts++
		case publishes(e.Request):
			g := generation{e.Key, e.Header.Get("X-Amz-Checksum-Crc64nvme")}
			switch upload, seen := uploads[g]; {
			case seen && (upload != e.UploadID || e.Op == faults.OpPut):
				w.twice = append(w.twice, fmt.Sprintf("%s (CRC %s)", g.path, g.crc))
			case seen:
			case e.Op == faults.OpPut:
				w.puts++
			default:
				w.completes++
			}
			uploads[g] = e.UploadID
		case e.Op == faults.OpPut:
			w.segments++
		}
	}
	return w
}

func (w writes) report() {
	printCounts(fmt.Sprintf("disturbed of the workers' %d requests to the store", w.requests), w.disturbed)
	fmt.Printf("the store took %d single writes, %d uploads, %d parts and %d segments\n", w.puts, w.completes, w.parts, w.segments)
}

func (w writes) check(directory bool) error {
	switch {
	case len(w.twice) > 0:
		return fmt.Errorf("written twice: %s", strings.Join(w.twice, ", "))
	case w.segments == 0 || !directory && min(w.puts, w.completes) == 0:
		return errors.New("the run did not use all of single writes, uploads and segments")
	}
	return nil
}

// printCounts prints a total, and what it is made of.
func printCounts[K ~string](title string, counts map[K]int) {
	total := 0
	for _, n := range counts {
		total += n
	}
	fmt.Printf("%s: %d\n", title, total)
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		fmt.Printf("  %5d  %s\n", counts[name], name)
	}
}
