package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"chunkline/coordinator/api"
	"chunkline/deploy/testing/rig"
)

// sweepTime is the longest that a segment which was never reported stays: three rounds.
const sweepTime = 3 * 20 * lease

// settle waits for all that must hold once the faults have stopped.
func (r *run) settle(ctx context.Context) error {
	limit := patience
	if r.sites() {
		limit = catchUpTime
	}
	ctx, cancel := context.WithTimeout(ctx, limit+sweepTime)
	defer cancel()
	prompt, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	start := time.Now()
	if err := r.Await(prompt, "the pipeline to settle", func() error { return r.settled(prompt) }); err != nil {
		return err
	}
	fmt.Printf("settled in %s\n", time.Since(start).Round(time.Second))
	for _, d := range r.destinations {
		if err := r.checkReused(ctx, d); err != nil {
			return err
		}
	}
	if r.cluster() && !r.azure() {
		fmt.Printf("MinIO lists the remnants of %d aborted uploads\n", r.remnants)
	} else if r.oneProcess() {
		if err := r.checkEvents(prompt); err != nil {
			return err
		}
	}
	if r.sweep {
		if err := r.Await(ctx, "the sweep", func() error { return r.swept(ctx) }); err != nil {
			return err
		}
		fmt.Printf("staging was empty after %s\n", time.Since(start).Round(time.Second))
	} else if r.cluster() {
		staged, err := r.Staged(ctx)
		if err != nil {
			return err
		}
		fmt.Printf("the ledger knows of no segment; not waiting for the sweep of the %d that were never reported\n", len(staged))
	}
	return errors.Join(r.checkSender(0), r.checkSender(1), r.checkSender(2), r.checkSender(3))
}

func (r *run) settled(ctx context.Context) error {
	for _, d := range r.destinations {
		if err := d.arrived(); err != nil {
			return fmt.Errorf("%s: %w", d.name, err)
		}
	}
	if err := r.allRemoved(); err != nil {
		return err
	}
	if r.sites() {
		return r.sitesComplete(ctx)
	}
	if lag, err := r.Lag(ctx); err != nil || lag != 0 {
		return errors.Join(err, fmt.Errorf("the group's lag is %d", lag))
	}
	s, err := r.API.Status(ctx)
	if err != nil {
		return err
	}
	// A receiver that has lost its state takes what the run has trimmed from the topic for a gap. Every file has arrived,
	// but the run's own producer sends no heartbeat to say so.
	if r.oneProcess() {
		if _, err := r.API.Acknowledge(ctx, api.AcknowledgeRequest{Gaps: true}); err != nil {
			return err
		}
	}
	if s.Leader == "" || len(s.Problems) > 0 || s.Files != (api.Counts{Published: s.Files.Published}) || s.Segments > 0 || s.DeadLetters > 0 || s.Gaps > 0 && !r.oneProcess() {
		return fmt.Errorf("the status is %+v", s)
	}
	// After a lost state directory the group's offsets are those of the old ledger, so the lag proves nothing.
	if written := r.destinations[0].pathsWritten() + reusedNames; r.oneProcess() && s.Files.Published < written {
		return fmt.Errorf("the ledger has %d of the %d paths", s.Files.Published, written)
	}
	if r.directory() || r.oneProcess() {
		return nil
	}
	r.remnants = 0
	for _, f := range families {
		for _, path := range f.paths() {
			remnants, err := r.NoOpenUpload(ctx, path)
			if r.remnants += remnants; err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *run) swept(ctx context.Context) error {
	for _, v := range r.receivers {
		if names, err := leftovers(v.dir); err != nil || len(names) > 0 {
			return errors.Join(err, fmt.Errorf("the directory of %s still has %q", v.name, names))
		}
	}
	if !r.cluster() {
		return nil
	}
	staged, err := r.Staged(ctx)
	if len(staged) > 0 {
		return fmt.Errorf("staging holds %d segments, such as %s", len(staged), staged[0])
	}
	if err != nil || !r.directory() {
		return err
	}
	drafts, err := r.Drafts()
	if len(drafts) > 0 {
		return fmt.Errorf("the directory has the drafts %q", drafts)
	}
	return err
}

func (r *run) report() {
	for _, d := range r.destinations {
		fmt.Printf("reads of %s: %d checked, %d failed by the store\n", d.name, d.reads, d.brokenReads)
		for _, f := range r.traffic() {
			written, arrivals := d.totals(f)
			fmt.Printf("  %5d of %d versions seen: %s\n", arrivals, written, f.name)
		}
		fmt.Printf("  longest time with no arrival: %s\n", d.longestGap.Round(time.Second))
	}
	fmt.Printf("most on disk: %d MiB\n", r.peakDisk.Load()>>20)
}

// saveEvidence puts the faults, the store's log and the ledger's view beside the processes' logs.
func (r *run) saveEvidence(ctx context.Context) error {
	err := r.save("faults.txt", slices.Sorted(slices.Values(r.journal)))
	if r.cluster() || r.mirror() {
		err = errors.Join(err, r.saveRequests(), r.saveLedger(ctx, "ledger.txt", r.API))
	}
	for _, v := range r.receivers {
		err = errors.Join(err, r.saveLedger(ctx, "ledger-"+v.group+".txt", v.api))
	}
	return err
}

func (r *run) saveLedger(ctx context.Context, name string, client *api.Client) (err error) {
	files, failure := (&rig.Pipeline{API: client}).Files(ctx)
	var ledger []string
	for _, f := range files {
		line, jsonErr := json.Marshal(f)
		ledger, err = append(ledger, string(line)), errors.Join(err, jsonErr)
	}
	return errors.Join(err, failure, r.save(name, ledger))
}

func (r *run) saveRequests() error {
	var requests []string
	for _, e := range r.Proxy.Log() {
		requests = append(requests, fmt.Sprintf("%s %s id=%s upload=%s part=%d crc=%s fault=%s status=%d",
			e.Op, e.Key, e.Header.Get("X-Amz-Meta-Chunkline-Id"), e.UploadID, e.Part, e.Header.Get("X-Amz-Checksum-Crc64nvme"), e.Fault, e.Status))
	}
	return r.save("store.txt", requests)
}

func (r *run) save(name string, lines []string) error {
	return os.WriteFile(filepath.Join(r.Dir, name), []byte(strings.Join(lines, "\n")+"\n"), 0o644)
}
