package dir

import (
	"context"
	"sync"
	"time"
)

const (
	maxChecksums = 256
	// settled is longer than the tick of any file system's clock, within which a write may leave a file's time as it is.
	settled = 3 * time.Second
)

// checksums remembers the CRCs that stats have had to read. A file that was touched or copied is known only by its
// CRC, and a delta stats its base for every piece, so it would otherwise read all of a large file thousands of times.
type checksums struct {
	mu     sync.Mutex
	byFile map[checked]string
}

type checked struct {
	name, etag string
	changed    time.Time
}

func (c *checksums) of(ctx context.Context, name string, f *publishedFile) (string, error) {
	changed, dated := changeTime(f.info)
	key := checked{name, f.ETag, changed}
	c.mu.Lock()
	crc, known := c.byFile[key]
	c.mu.Unlock()
	if known {
		return crc, nil
	}
	atRest := dated && time.Since(changed) > settled
	crc, err := f.checksum(ctx)
	if err != nil || !atRest {
		return crc, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.byFile == nil || len(c.byFile) == maxChecksums {
		c.byFile = map[checked]string{}
	}
	c.byFile[key] = crc
	return crc, nil
}
