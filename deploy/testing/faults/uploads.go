package faults

import (
	"bytes"
	"html"
	"net/url"
	"regexp"
	"sync"
)

// uploadBook knows which uploads had their key deleted while they were open.
type uploadBook struct {
	mu      sync.Mutex
	deletes map[string]int // by key
	opened  map[string]int // by upload id: the deletes of its key until then
}

func (b *uploadBook) open(key, id string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.opened[id] = b.deletes[key]
}

// voids notes a request, and reports whether it completes such an upload.
func (b *uploadBook) voids(r Request) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if r.Op == OpDelete {
		b.deletes[r.Key]++
	}
	return r.Op == OpComplete && b.deletes[r.Key] > b.opened[r.UploadID]
}

var listedKey = regexp.MustCompile(`<Key>([^<]*)</Key>`)

// encodeSilently returns a listing of uploads whose keys are encoded, with no word of that.
func encodeSilently(listing []byte) []byte {
	if before, after, encoded := bytes.Cut(listing, []byte("<EncodingType>url</EncodingType>")); encoded {
		return append(before, after...)
	}
	return listedKey.ReplaceAllFunc(listing, func(element []byte) []byte {
		key := html.UnescapeString(string(listedKey.FindSubmatch(element)[1]))
		return []byte("<Key>" + url.QueryEscape(key) + "</Key>")
	})
}
