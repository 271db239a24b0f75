package main

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"chunkline/deploy/testing/faults"
)

// checkerAt has written three versions of a, and read the second.
func checkerAt(t *testing.T) *checker {
	c := newChecker()
	for range 3 {
		c.next("a")
	}
	for _, err := range []error{c.absent("a"), c.found("a", content("a", 1, 100)), c.found("a", content("a", 2, 100)), c.found("a", content("a", 2, 100))} {
		if err != nil {
			t.Fatalf("a right read is refused: %v", err)
		}
	}
	return c
}

func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want an error with %q", err, want)
	}
}

func TestWrongReadsAreCaught(t *testing.T) {
	right := content("a", 3, 100)
	flipped := slices.Clone(right)
	flipped[99] ^= 1
	for name, c := range map[string]struct {
		data []byte
		want string
	}{
		"older":          {content("a", 1, 100), "went back from version 2 to 1"},
		"never written":  {content("a", 4, 100), "never written"},
		"empty":          {nil, "only 0 bytes"},
		"cut short":      {right[:99], "99 bytes of the 100"},
		"too long":       {slices.Concat(right, right), "200 bytes of the 100"},
		"one bit":        {flipped, "not those of version 3"},
		"mixed":          {slices.Concat(right[:50], content("a", 2, 100)[50:]), "not those of version 3"},
		"out of order":   {slices.Concat(right[:20], right[60:], right[20:60]), "not those of version 3"},
		"another path's": {content("b", 3, 100), "not those of version 3"},
	} {
		t.Run(name, func(t *testing.T) { wantError(t, checkerAt(t).found("a", c.data), c.want) })
	}
	wantError(t, checkerAt(t).absent("a"), "vanished")
}

func TestOnlyTheNewestVersionIsAnArrival(t *testing.T) {
	c := checkerAt(t)
	wantError(t, c.arrived(), "a is at version 2 of 3")
	if err := c.found("a", content("a", 3, headerSize)); err != nil || c.arrived() != nil {
		t.Errorf("the newest version gives %v and %v", err, c.arrived())
	}
	wantError(t, c.flowed(families), "no small file arrived")
}

func TestSecondWritesAreCaught(t *testing.T) {
	exchange := func(op faults.Op, key, crc, upload string, status int) faults.Exchange {
		header := http.Header{"X-Amz-Checksum-Crc64nvme": {crc}}
		return faults.Exchange{Request: faults.Request{Op: op, Key: key, UploadID: upload, Header: header}, Status: status}
	}
	segment := exchange(faults.OpPut, ".chunkline/s", "1", "", 200)
	put, complete := exchange(faults.OpPut, "a", "1", "", 200), exchange(faults.OpComplete, "a", "2", "u", 200)
	right := []faults.Exchange{segment, segment, put, exchange(faults.OpPut, "a", "1", "", 412), exchange(faults.OpPut, "b", "1", "", 200), complete, complete}
	if w := tallyWrites(right); w.check(false) != nil || w.puts != 2 || w.completes != 1 || w.segments != 2 {
		t.Fatalf("a right log gives %+v: %v", w, w.check(false))
	}
	for _, second := range []faults.Exchange{put, exchange(faults.OpComplete, "a", "2", "other", 200), exchange(faults.OpPut, "a", "2", "", 200)} {
		wantError(t, tallyWrites(append(slices.Clone(right), second)).check(false), "written twice: a")
	}
	wantError(t, tallyWrites([]faults.Exchange{put, complete}).check(false), "did not use")
}
