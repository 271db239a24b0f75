package admin

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"chunkline/coordinator/api/wire"
)

// DeadLetters is the newest of a group's dead letters, oldest first.
type DeadLetters struct {
	Letters []DeadLetterEntry `json:"dead_letters"`
	// Total is the number of records, with those that the limit has left out.
	Total int64 `json:"total"`
}

// DeadLetterEntry is a dead letter, or the first of several that have the same path and reason.
type DeadLetterEntry struct {
	Letter
	Records int64 `json:"records"`

	seen offsets // a crash or a retry may have repeated a letter
}

type partition struct {
	topic  string
	number int32
}

// offsets is a set of records.
type offsets map[partition]wire.Ranges

func (l Letter) partition() partition { return partition{l.Topic, l.Partition} }

// add reports whether the letter's record is new to the set.
func (o offsets) add(l Letter) bool {
	known := o[l.partition()].Has(l.Offset)
	o[l.partition()] = o[l.partition()].With(l.Offset, l.Offset+1)
	return !known
}

func (o offsets) count() (records int64) {
	for _, set := range o {
		records += set.Count()
	}
	return records
}

// collector keeps the newest entries in bounded memory.
type collector struct {
	limit   int // 0 for all
	byFile  bool
	entries map[string]*DeadLetterEntry
	records offsets
	cut     bool // the limit has left some out
}

func newCollector(limit int, byFile bool) *collector {
	return &collector{limit: limit, byFile: byFile, records: offsets{}, entries: map[string]*DeadLetterEntry{}}
}

func (c *collector) add(l Letter) {
	key := l.Path + "\x00" + l.Reason
	if !c.byFile {
		key += fmt.Sprint("\x00", l.partition(), l.Offset)
	}
	if c.entries[key] == nil {
		c.entries[key] = &DeadLetterEntry{Letter: l, seen: offsets{}}
	}
	if !c.entries[key].seen.add(l) {
		return
	}
	c.entries[key].Records++
	if c.records.add(l); c.limit > 0 && len(c.entries) > 2*c.limit {
		c.trim()
	}
}

// trim drops all but the newest entries, and returns their keys in order.
func (c *collector) trim() []string {
	keys := slices.SortedFunc(maps.Keys(c.entries), func(x, y string) int {
		a, b := c.entries[x], c.entries[y]
		return cmp.Or(a.Time.Compare(b.Time), cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Partition, b.Partition), cmp.Compare(a.Offset, b.Offset))
	})
	for c.limit > 0 && len(keys) > c.limit {
		delete(c.entries, keys[0])
		keys, c.cut = keys[1:], true
	}
	return keys
}

func (c *collector) list() DeadLetters {
	list := DeadLetters{Letters: []DeadLetterEntry{}, Total: c.records.count()}
	for _, key := range c.trim() {
		list.Letters = append(list.Letters, *c.entries[key])
	}
	return list
}

// List returns at most limit entries, or all for 0. With byFile, letters of one path and reason make one entry.
func (t DeadLetterTopic) List(ctx context.Context, limit int, byFile bool) (DeadLetters, error) {
	c := newCollector(limit, byFile)
	r, err := t.read(ctx, c.add)
	if err == nil && len(c.records) == 0 && len(r.otherGroups) > 0 {
		t.Log.Info("this group has no dead letters, but others have; name one with --group", "group", t.Group, "others", r.otherGroups)
	}
	list := c.list()
	if c.cut {
		t.Log.Info("only the newest are listed; --limit 0 lists them all", "total", list.Total)
	}
	return list, err
}
