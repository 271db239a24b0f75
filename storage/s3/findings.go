package s3

import (
	"strings"

	"chunkline/source/chunk"
	"chunkline/storage"
)

// findings says what the capabilities mean for the guarantees. incomplete is why the trial could not test everything, or nil.
func (s Store) findings(incomplete error) (f storage.Findings) {
	m, because := s.known.get(), ""
	if f.Advice = otherStore; incomplete != nil {
		because = " (" + chunk.Shorten(strings.Join(strings.Fields(incomplete.Error()), " "), 200) + ")"
		f.Advice = adviceOn(incomplete)
	}
	f.P1.Sentence, f.P1.Weaker = m.wholeFiles(because)
	f.P2.Sentence, f.P2.Weaker = m.neverOlder(because)
	if m.hidesDamage() && !s.acceptUnsafe {
		f.P1.Refusal = unsafeAdvice
	}
	if (m.abort == ignored || m.cannotFenceEmptyFiles()) && !s.acceptUnsafe {
		f.P2.Refusal = unsafeAdvice
	}
	if m.uploadIDs == ignored {
		f.P6 = storage.Finding{
			Sentence: "The store does not list uploads under their own ids, so one that a dying worker leaves open stays until a lifecycle rule aborts it.", Weaker: true,
		}
	}
	return f
}

// wholeFiles describes P1. It is weaker if damage on the way to the store cannot be noticed.
func (m capabilities) wholeFiles(because string) (sentence string, weaker bool) {
	const holds = ", so a damaged file is never published."
	switch {
	case m.hidesDamage():
		return "The store accepts a write whose checksum is wrong, and its ETags are not MD5 sums, so a file that is damaged on its way there can be published.", true
	case !m.part.tried:
		return "The store's checksums could not be tested" + because +
			", but a part counts only if its ETag is its MD5 or the store has refused a wrong checksum" + holds, false
	case !m.part.checked:
		return "The store checks no checksum, but each part's ETag is compared with its MD5 before the file is published" + holds, false
	case m.part.omitMD5 && (m.put.omitMD5 || !m.put.checked):
		return "The store checks the CRC-64/NVME of each write" + holds, false
	}
	return "The store does not check CRC-64/NVME on every write but does check Content-MD5, which is sent" + holds, false
}

// neverOlder describes P2. It is weaker if the store is not known to refuse a stale write.
func (m capabilities) neverOlder(because string) (sentence string, weaker bool) {
	const instead = ", so a small file goes by an upload that can be aborted, and an older file never replaces a newer one."
	switch {
	case m.abort == ignored:
		return "The store goes on with an aborted upload, so a stalled worker can replace a newer file.", true
	case m.cannotFenceEmptyFiles():
		return "The store takes neither an empty part nor a PUT that expires, so a stalled worker can replace a newer file with an empty one.", true
	case m.abort == untried:
		return "The store's uploads could not be tested" + because +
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
		return "The store's conditional writes could not be tested" + because + instead, false
	}
	return "The store honours conditional writes and refuses expired ones, so an older file never replaces a newer one.", false
}
