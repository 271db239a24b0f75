package roster

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"chunkline/source/chunk"
	"chunkline/source/filter"
)

const (
	// Version is that of the format.
	Version = 1
	// MaxSize is the most bytes that an encoded entry may have, which is within Kafka's default limit for a record.
	MaxSize = 900 << 10

	maxProblems    = 20
	maxProblemSize = 1000
)

// record is an entry as it is written.
type record struct {
	Version int `json:"chunkline"`
	Entry
}

// identity is the fields that every version of the format has.
type identity struct {
	Version int    `json:"chunkline"`
	Site    string `json:"site"`
	Group   string `json:"group"`
	Topic   string `json:"topic"`
}

// Encode returns the value of an entry's record, whose key is the site's id. It shortens the problems, and leaves out
// the senders that were heard longest ago if there is no room for all, and then the mirrors that lack nothing.
func Encode(e Entry) ([]byte, error) {
	if err := e.check(); err != nil {
		return nil, fmt.Errorf("encode a roster entry: %w", err)
	}
	e.Problems = slices.Clone(e.Problems[:min(len(e.Problems), maxProblems)])
	for i, problem := range e.Problems {
		e.Problems[i] = chunk.Shorten(problem, maxProblemSize)
	}
	for {
		value, err := json.Marshal(record{Version, e})
		switch {
		case err != nil || len(value) <= MaxSize:
			return value, err
		case len(e.Senders) == 0 && len(e.Mirrors) > 0:
			troubledFirst := slices.SortedStableFunc(slices.Values(e.Mirrors), func(a, b Mirror) int { return cmp.Compare(min(b.Lacks, 1), min(a.Lacks, 1)) })
			e.Mirrors = troubledFirst[:len(troubledFirst)*3/4]
			continue
		case len(e.Senders) == 0:
			return nil, fmt.Errorf("encode a roster entry: it has %d bytes, and the limit is %d", len(value), MaxSize)
		}
		latestFirst := slices.SortedStableFunc(slices.Values(e.Senders), func(a, b Sender) int { return b.Heard.Compare(a.Heard) })
		e.Senders = latestFirst[:len(latestFirst)*3/4]
	}
}

// Decode reads the value of a record. An entry of a later version is still a site, which must not be overlooked. It
// comes back as one that has read nothing and is not live, with a problem that says why.
func Decode(value []byte) (Entry, error) {
	if len(value) > MaxSize {
		return Entry{}, fmt.Errorf("it has %d bytes, and the limit is %d", len(value), MaxSize)
	}
	var r record
	err := json.Unmarshal(value, &r)
	if r.Version > Version {
		var known identity
		err = json.Unmarshal(value, &known)
		r.Entry = Entry{Site: known.Site, Group: known.Group, Topic: known.Topic, Written: r.Written, Stopped: true, Problems: []string{
			fmt.Sprintf("its entry has format %d and this release reads %d: upgrade chunkline", r.Version, Version),
		}}
	}
	switch {
	case err != nil:
		return Entry{}, fmt.Errorf("it is not a roster entry: %w", err)
	case r.Version < 1:
		return Entry{}, errors.New("it is not a roster entry: it has no version")
	}
	return r.Entry, r.check()
}

func (e *Entry) check() error {
	if e.Site == "" || e.Group == "" || e.Topic == "" {
		return errors.New("it lacks the site's id, group or topic")
	}
	if err := chunk.CheckSource(e.Site); err != nil {
		return fmt.Errorf("the site's id %w", err)
	}
	if err := filter.Globs(slices.Concat(e.Include, e.Exclude)).Check(); err != nil {
		return fmt.Errorf("its filter: %w", err)
	}
	for _, p := range e.Partitions {
		if p.Number < 0 || p.Began < 0 || p.Read < 0 || p.End < 0 {
			return fmt.Errorf("partition %d has a negative number or offset", p.Number)
		}
	}
	return nil
}
