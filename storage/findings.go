package storage

import (
	"errors"
	"fmt"
)

// Findings are what a trial, the capability probe, has shown of a store, and so which
// guarantees hold on it. The zero value says that nothing has been tried.
type Findings struct {
	dest capabilities
	// directory is set if files are published outside the store.
	directory bool
	// cause says why the trial is incomplete.
	cause string
	// accepted is S3Config.AcceptUnsafe.
	accepted bool
}

// P1 says in one sentence how the guarantee that a visible file is whole is
// upheld. It is weaker if damage on the way to the store cannot be noticed.
func (f Findings) P1() (sentence string, weaker bool) {
	const holds = ", so a damaged file is never published."
	m := f.dest
	switch {
	case f.directory:
		return "Each file's checksum is verified before it is renamed into the directory" + holds, false
	case m.hidesDamage():
		return "The store accepts a write whose checksum is wrong, and its ETags are not MD5 sums, so a file that is damaged on its way there can be published.", true
	case !m.part.tried:
		return "The store's checksums could not be tested" + f.because() +
			", but a part counts only if its ETag is its MD5 or the store has refused a wrong checksum" + holds, false
	case !m.part.checked:
		return "The store checks no checksum, but each part's ETag is compared with its MD5 before the file is published" + holds, false
	case m.part.omitMD5 && (m.put.omitMD5 || !m.put.checked):
		return "The store checks the CRC-64/NVME of each write" + holds, false
	}
	return "The store does not check CRC-64/NVME on every write but does check Content-MD5, which is sent" + holds, false
}

// P2 says in one sentence how the guarantee that a path never returns to an older
// generation is upheld. It is weaker if the store is not known to refuse a stale write.
func (f Findings) P2() (sentence string, weaker bool) {
	const instead = ", so a small file goes by an upload that can be aborted, and an older file never replaces a newer one."
	m := f.dest
	switch {
	case f.directory:
		return "A stale worker's draft is removed before it can be renamed, so an older file never replaces a newer one.", false
	case m.abort == ignored:
		return "The store goes on with an aborted upload, so a stalled worker can replace a newer file.", true
	case m.cannotFenceEmptyFiles():
		return "The store takes neither an empty part nor a PUT that expires, so a stalled worker can replace a newer file with an empty one.", true
	case m.abort == untried:
		return "The store's uploads could not be tested" + f.because() +
			", so a stalled worker is stopped only if the store aborts an upload when it is asked to.", true
	case m.expiry == refused:
		return "The bucket's policy denies presigned requests" + instead, false
	case m.create == refused || m.replace == refused:
		return "The store refuses conditional writes" + instead, false
	case m.create == ignored || m.replace == ignored:
		return "The store ignores conditional writes" + instead, false
	case m.expiry == ignored:
		return "The store accepts a write whose signature has expired" + instead, false
	case m.create == untried || m.replace == untried || m.expiry == untried:
		return "The store's conditional writes could not be tested" + f.because() + instead, false
	}
	return "The store honours conditional writes and refuses expired ones, so an older file never replaces a newer one.", false
}

// ErrUnsafe means that a store is known to break P1 or P2 however it is used.
var ErrUnsafe = errors.New("the store is unsafe")

const unsafeAdvice = "upgrade the store or use another, have any proxy before it pass requests unchanged, or accept the risk with --s3-accept-unsafe"

// Refusals says why the store must not be used, for P1 and for P2. Each is nil unless the
// trial has shown that its guarantee cannot be had, and the operator has not accepted that.
func (f Findings) Refusals() (p1, p2 error) {
	refusal := func(broken bool, says func() (string, bool)) error {
		if !broken || f.accepted {
			return nil
		}
		sentence, _ := says()
		return fmt.Errorf("%w. %s To go on, %s", ErrUnsafe, sentence, unsafeAdvice)
	}
	return refusal(f.dest.hidesDamage(), f.P1), refusal(f.dest.abort == ignored || f.dest.cannotFenceEmptyFiles(), f.P2)
}

// P6 says in one sentence whether uploads that a dying worker left open can be
// found and aborted. It is weaker if they are known to stay.
func (f Findings) P6() (sentence string, weaker bool) {
	if f.dest.uploadIDs == ignored {
		return "The store does not list uploads under their own ids, so one that a dying worker leaves open stays until a lifecycle rule aborts it.", true
	}
	return "Abandoned uploads are aborted as far as the store lists them.", false
}

// UsesPut reports whether a small file is published by a single PUT, and not by an upload.
func (f Findings) UsesPut() bool { return f.dest.fencesPut(1) }

// Weaker reports whether P1 or P2 is weaker.
func (f Findings) Weaker() bool {
	_, p1 := f.P1()
	_, p2 := f.P2()
	return p1 || p2
}

func (f Findings) because() string {
	if f.cause == "" {
		return ""
	}
	return " (" + f.cause + ")"
}
