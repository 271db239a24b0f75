package azure

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"

	"chunkline/source/chunk"
	"chunkline/storage"
)

const (
	trialFolder  = chunk.Reserved + "/trial"
	trialText    = "chunkline tries the store"
	trialTimeout = 30 * time.Second
	// cleanupTimeout is short enough for a worker that is told to stop.
	cleanupTimeout = 5 * time.Second
	// trialAbandoned is the age past which no trial is still using its blob.
	trialAbandoned = 2 * trialTimeout
)

// trial makes requests that the store must refuse, on a blob of its own. Azure documents that it refuses
// them all, so nothing is done differently for the outcome, but a proxy or an emulator may not.
type trial struct {
	Store
	name string

	takesDamage bool
	takesStale  string // the kind of stale commit that succeeded, if any did
	unsigned    bool   // commits do not expire
	versioned   bool
}

func (s Store) newTrial() *trial { return &trial{Store: s.folder(trialFolder), name: rand.Text()} }

// run runs the steps up to the first that fails, and removes the blob.
func (t *trial) run(ctx context.Context, steps ...func(context.Context) error) (err error) {
	bounded, cancel := context.WithTimeout(ctx, trialTimeout)
	defer cancel()
	for i := 0; i < len(steps) && err == nil; i++ {
		err = steps[i](bounded)
	}
	ctx, cancel = context.WithTimeout(context.WithoutCancel(ctx), cleanupTimeout)
	defer cancel()
	return cmp.Or(err, t.remove(ctx, "remove the trial's blob", t.name))
}

// Try implements storage.Store.
func (s Store) Try(ctx context.Context, use storage.Use) (storage.Findings, error) {
	t := s.newTrial()
	err := t.try(ctx, use)
	return t.findings(err), err
}

func (t *trial) try(ctx context.Context, use storage.Use) error {
	if !use.Publishes {
		return t.run(ctx, t.segment)
	}
	return t.run(ctx, t.checksum, t.conditions, t.expiry, t.segment)
}

// block returns the commit of a new block.
func (t *trial) block(ctx context.Context, replace *storage.Object) (commit, error) {
	content := textContent(trialText)
	id := newBlockID([16]byte{}, 1, content.CRC)
	return commit{blocks: []string{id.String()}, replace: replace}, t.stage(ctx, t.name, id, content)
}

func (t *trial) checksum(ctx context.Context) error {
	err := t.stage(ctx, t.name, newBlockID([16]byte{}, 1, 1), textContent(trialText))
	if t.takesDamage = err == nil; answerOf(err).code == codeWrongCRC {
		return nil
	}
	return err
}

// refuses notes a stale commit that the store has taken. It returns an error that is not the expected one.
func (t *trial) refuses(what string, err error, expected bool) error {
	if err == nil {
		t.takesStale = cmp.Or(t.takesStale, what)
	} else if !expected {
		return err
	}
	return nil
}

func (t *trial) conditions(ctx context.Context) error {
	discarded, err := t.block(ctx, nil)
	if err != nil {
		return err
	}
	first, err := t.block(ctx, nil)
	if err != nil {
		return err
	}
	if err := first.send(ctx, t.blob(t.name)); err != nil {
		return err
	}
	if discarded.replace, err = t.Stat(ctx, t.name); err != nil {
		return err
	}
	err = discarded.send(ctx, t.blob(t.name))
	if err := t.refuses("of blocks that it should have discarded", err, storage.KindOf(err) == storage.BadPart); err != nil {
		return err
	}
	for _, replace := range []*storage.Object{nil, {ETag: `"0x1"`}} {
		err := commit{replace: replace}.send(ctx, t.blob(t.name))
		if err := t.refuses("whose condition does not hold", err, storage.KindOf(err) == storage.Changed); err != nil {
			return err
		}
	}
	return nil
}

func (t *trial) expiry(ctx context.Context) error {
	for _, within := range []time.Duration{trialTimeout, -5 * time.Second} {
		found, properties, err := t.head(ctx, t.name)
		if err != nil {
			return err
		}
		t.versioned = properties.VersionID != nil
		p, err := t.sign(ctx, t.name, access{write: true}, within)
		if err == nil {
			if err = t.sendSigned(ctx, commit{replace: found}, p); within < 0 {
				err = t.refuses("whose SAS has expired", err, errors.Is(err, storage.ErrExpired))
			}
		}
		if t.unsigned = errors.Is(err, errCannotSign); t.unsigned {
			return nil
		} else if err != nil {
			return err
		}
	}
	return nil
}

func (t *trial) segment(ctx context.Context) error {
	if err := t.Staging("").Put(ctx, t.name, textContent(trialText)); err != nil {
		return err
	}
	found, err := t.download(ctx, "read segment", t.name, nil)
	if err != nil {
		return err
	}
	defer found.Body.Close()
	t.versioned = t.versioned || found.VersionID != nil
	text, err := io.ReadAll(io.LimitReader(found.Body, 1<<10))
	if err == nil && string(text) != trialText {
		err = errors.New("the store gave back other bytes than it was given")
	}
	return harmless("read segment", err)
}

// findings says what the trial means for the guarantees. incomplete is why it could not test everything, or nil.
func (t *trial) findings(incomplete error) (f storage.Findings) {
	f.P1.Sentence = "The store checks the CRC-64/NVME of each write, so a damaged file is never published."
	f.P2.Sentence = "The store honours conditional commits and refuses expired ones, so an older file never replaces a newer one."
	if t.unsigned {
		f.P2.Sentence = "The credentials can sign no SAS that expires, so a small file goes by an upload, whose blocks any later commit discards, and an older file never replaces a newer one."
	}
	if f.Advice = proxyAdvice; incomplete != nil {
		untested := "The store could not be tested (" + chunk.Shorten(strings.Join(strings.Fields(incomplete.Error()), " "), 200) + "), but Azure documents that it "
		f.P1.Sentence, f.P2.Sentence = untested+"checks the CRC-64/NVME of each write.", untested+"refuses a stale commit."
		f.Advice = adviceOn(incomplete)
	}
	if t.takesDamage {
		f.P1 = storage.Finding{Sentence: "The store accepts a block whose checksum is wrong, so a damaged file can be published.", Weaker: true, Refusal: proxyAdvice}
	}
	if t.takesStale != "" {
		f.P2 = storage.Finding{Sentence: fmt.Sprintf("The store accepts a commit %s, so a stalled worker can replace a newer file.", t.takesStale), Weaker: true, Refusal: proxyAdvice}
	}
	return f
}

// Sweep removes the blobs of trials that were cut short, and the headers of uploads that have expired.
func (s Store) Sweep(ctx context.Context) error {
	now, err := s.now(ctx)
	if err != nil {
		return err
	}
	for left, err := range s.list(ctx, "list the trials", trialFolder+"/", container.ListBlobsInclude{}) {
		if err == nil && now.Sub(left.modified) > trialAbandoned {
			err = s.remove(ctx, "remove a trial's blob", left.name)
		}
		if err != nil {
			return err
		}
	}
	return s.sweepUploads(ctx, now)
}

// Check checks the container, and runs the trial that a worker runs at its start.
func (s Store) Check(ctx context.Context, use storage.Use) (checks []storage.Check) {
	check := func(name string) storage.Check { return storage.Check{Name: name, Subject: s.String()} }
	err := s.Probe(ctx)
	if checks = append(checks, check("container").OK("exists and may be listed")); err != nil {
		checks[0] = check("container").Found(storage.Fail, adviceOn(err), "%v", err)
	}
	if skew, known := s.transport.clock.Skew(); known {
		checks = append(checks, storage.Check{Subject: "the store", Skew: &skew})
	}
	if err != nil {
		return checks
	}
	t := s.newTrial()
	if err := t.try(ctx, use); err != nil {
		return append(checks, check("writing").Found(storage.Fail, adviceOn(err), "%v", err))
	}
	checks = append(checks, check("writing").OK("blobs can be written, read and removed"))
	if found := t.findings(nil); use.Publishes {
		checks = append(checks, check("checksums").Guarantee("P1", found.P1, found.Advice), check("conditional writes").Guarantee("P2", found.P2, found.Advice))
	}
	if t.versioned && use.Stages {
		fix := fmt.Sprintf("add a lifecycle rule that deletes previous versions below %s, or keep --staging in an account without versioning", s.folder(use.Folder))
		checks = append(checks, check("versioning").Found(storage.Warn, fix, "is on, so every staged segment stays as a previous version"))
	}
	return checks
}
