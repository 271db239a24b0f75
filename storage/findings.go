package storage

import (
	"cmp"
	"sync"
)

// Findings are what a trial, the capability probe, has shown of a store, and so which
// guarantees hold on it. The zero value says that nothing has been tried.
type Findings struct {
	dest capabilities
	// directory is set if files are published outside the store.
	directory bool
	// cause says why the trial is incomplete.
	cause string
}

// P1 says in one sentence how the guarantee that a visible file is whole is
// upheld. It is weaker if the store is not known to refuse a damaged write.
func (f Findings) P1() (sentence string, weaker bool) {
	put, part := f.dest.put, f.dest.part
	switch {
	case f.directory:
		return "Each file's checksum is verified before it is renamed into the directory, so a damaged file is never published.", false
	case put.tried && !put.checked || part.tried && !part.checked:
		return "The store accepts a write whose checksum is wrong, so a file that is damaged on its way there can be published.", true
	case !put.tried || !part.tried:
		return "The store's checksums could not be tested" + f.because() +
			", so writes carry both CRC-64/NVME and Content-MD5, and a damaged one is refused only if the store checks either.", true
	case put.omitMD5 && part.omitMD5:
		return "The store checks the CRC-64/NVME of each write, so a damaged file is never published.", false
	}
	return "The store does not check CRC-64/NVME on every write but does check Content-MD5, which is sent, so a damaged file is never published.", false
}

// P2 says in one sentence how the guarantee that a path never returns to an older
// generation is upheld. It is weaker if the store is not known to refuse a stale write.
func (f Findings) P2() (sentence string, weaker bool) {
	const instead = ", so the object is checked before each write, and a write that stalls after that check can still replace a newer file."
	m := f.dest
	switch {
	case f.directory:
		return "A stale worker's draft is removed before it can be renamed, so an older file never replaces a newer one.", false
	case m.create == refused || m.replace == refused:
		return "The store refuses conditional writes" + instead, true
	case m.create == ignored || m.replace == ignored:
		return "The store ignores conditional writes" + instead, true
	case m.expiry == ignored:
		return "The store accepts a write whose signature has expired, so a stalled worker can bring back an older file after a consumer has removed the newer one.", true
	case m.create == untried || m.replace == untried || m.expiry == untried:
		return "The store's conditional writes could not be tested" + f.because() + instead, true
	}
	return "The store honours conditional writes and refuses expired ones, so an older file never replaces a newer one.", false
}

// P6 says in one sentence whether uploads that a dying worker left open can be
// found and aborted. It is weaker if they are known to stay.
func (f Findings) P6() (sentence string, weaker bool) {
	if f.dest.uploadIDs == ignored {
		return "The store does not list uploads under their own ids, so one that a dying worker leaves open stays until a lifecycle rule aborts it.", true
	}
	return "Abandoned uploads are aborted as far as the store lists them.", false
}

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

// support is how a store treats a safeguard.
type support int

const (
	untried support = iota
	honoured
	unquoted // If-Match is honoured if the ETag has no quotes
	ignored
	refused // a request that uses it fails, even if it is correct
)

func (s support) enforced() bool { return s == honoured || s == unquoted }

// checksums says which checksums one kind of write carries.
type checksums struct {
	omitCRC, omitMD5 bool
	tried            bool
	checked          bool // the store refuses a write if one that is sent is wrong
}

// capabilities are the checksums and conditions to use in one bucket. The zero value of each field
// is the safe fallback, so that a store is safe to use without a trial.
type capabilities struct {
	put, part, segment checksums
	create, replace    support // If-None-Match and If-Match
	expiry             support
	uploadIDs          support // whether a listing names an upload by the id that it was created with
	listedKeys         keyEncoding
}

// capabilityCache holds what the trials have found.
type capabilityCache struct {
	mu       sync.Mutex
	byBucket map[string]capabilities
}

func (s *S3) capabilitiesOf(bucket string) capabilities {
	s.known.mu.Lock()
	defer s.known.mu.Unlock()
	return s.known.byBucket[bucket]
}

// recordCapabilities adds what a trial has found. Whatever it could not test keeps
// its earlier value.
func (s *S3) recordCapabilities(bucket string, found capabilities) {
	s.known.mu.Lock()
	defer s.known.mu.Unlock()
	old := s.known.byBucket[bucket]
	s.known.byBucket[bucket] = capabilities{
		put: cmp.Or(found.put, old.put), part: cmp.Or(found.part, old.part), segment: cmp.Or(found.segment, old.segment),
		create: cmp.Or(found.create, old.create), replace: cmp.Or(found.replace, old.replace), expiry: cmp.Or(found.expiry, old.expiry),
		uploadIDs: cmp.Or(found.uploadIDs, old.uploadIDs), listedKeys: cmp.Or(found.listedKeys, old.listedKeys),
	}
}
