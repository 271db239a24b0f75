package s3

import (
	"cmp"
	"sync"
	"time"
)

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
	expiry             support // of a presigned PUT; refused if the bucket's policy denies those
	// partCheck is whether the store refuses a part whose checksums are wrong, as a write
	// without a trial has found. etags is whether a part's ETag is its MD5.
	partCheck, etags support
	emptyPart        support
	abort            support
	copying          support // of a CopyObject that names its source's ETag
	uploadIDs        support // whether a listing names an upload by the id that it was created with
	listedKeys       keyEncoding
}

// fencesPut reports whether the store refuses a single PUT of the given size that is stale or damaged.
func (m capabilities) fencesPut(size int64) bool {
	// A store that takes no empty part, as Garage, leaves no other way. The expiry is enough
	// here, because a PUT without a body cannot stall once its signature has been checked.
	if size == 0 && m.emptyPart == refused {
		return true
	}
	return m.put.checked && m.create.enforced() && m.replace.enforced() && m.expiry == honoured
}

func (m capabilities) cannotFenceEmptyFiles() bool {
	return m.emptyPart == refused && (m.expiry == ignored || m.expiry == refused)
}

func (m capabilities) checksParts() bool { return m.part.checked || m.partCheck == honoured }

// hidesDamage reports whether nothing tells a damaged part from a sound one.
func (m capabilities) hidesDamage() bool { return !m.checksParts() && m.etags == ignored }

// capabilityCache holds what the trials and the writes have found.
type capabilityCache struct {
	mu    sync.Mutex
	found capabilities
	// deniedKey is that of the latest presigned PUT that was denied. If an upload to the same key
	// succeeds, the policy objects to presigning and not to the key, and PUTs pause for a while.
	deniedKey   string
	pausedUntil time.Time
}

const putPause = 10 * time.Minute

func (c *capabilityCache) putDenied(key string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.deniedKey = key
}

func (c *capabilityCache) uploadCompleted(key string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.deniedKey == key {
		c.deniedKey, c.pausedUntil = "", time.Now().Add(putPause)
	}
}

func (c *capabilityCache) putsPaused() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return time.Now().Before(c.pausedUntil)
}

func (c *capabilityCache) get() capabilities {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.found
}

// record adds what a trial has found. Whatever it could not test keeps its earlier value.
func (c *capabilityCache) record(found capabilities) {
	c.mu.Lock()
	defer c.mu.Unlock()
	old := c.found
	c.found = capabilities{
		put: cmp.Or(found.put, old.put), part: cmp.Or(found.part, old.part), segment: cmp.Or(found.segment, old.segment),
		create: cmp.Or(found.create, old.create), replace: cmp.Or(found.replace, old.replace), expiry: cmp.Or(found.expiry, old.expiry),
		partCheck: cmp.Or(found.partCheck, old.partCheck), etags: cmp.Or(found.etags, old.etags),
		emptyPart: cmp.Or(found.emptyPart, old.emptyPart), abort: cmp.Or(found.abort, old.abort),
		copying:   cmp.Or(found.copying, old.copying),
		uploadIDs: cmp.Or(found.uploadIDs, old.uploadIDs), listedKeys: cmp.Or(found.listedKeys, old.listedKeys),
	}
}
