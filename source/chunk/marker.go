package chunk

import (
	"fmt"
	"math"
	"strconv"
	"strings"
)

// maxPartitions bounds a Position.
const maxPartitions = 10_000

// Position is a place in a topic. A marker names the one by which the rest of its directory
// was in Kafka, and a pipeline holds the marker until it has published all that.
type Position struct {
	Topic string
	// Offsets has the next offset of each partition, by its number.
	Offsets []int64
}

// text returns the header's value, such as "files 12,0,40". It is empty for nil.
func (p *Position) text() string {
	if p == nil {
		return ""
	}
	offsets := make([]string, len(p.Offsets))
	for i, offset := range p.Offsets {
		offsets[i] = strconv.FormatInt(offset, 10)
	}
	return p.Topic + " " + strings.Join(offsets, ",")
}

func (d *decoder) position(text string) *Position {
	topic, offsets, _ := strings.Cut(text, " ")
	if topic == "" || checkTopic(topic) != nil || strings.Count(offsets, ",") >= maxPartitions {
		d.check(headerAfter, fmt.Errorf("%s is not a topic's name, a space, and up to %d offsets", quote(text), maxPartitions))
		return nil
	}
	p := &Position{Topic: topic}
	for offset := range strings.SplitSeq(offsets, ",") {
		p.Offsets = append(p.Offsets, d.number(headerAfter, offset, 0, math.MaxInt64))
	}
	return p
}

// NoRecord stands in a Folder's Since for a partition that has none of its records.
const NoRecord = -1

const (
	sinceUnknown = "unknown"
	sinceNone    = "-"
)

// Folder is what a marker says about the files that it follows. A site releases the marker only if
// it is named in Complete, or has read from Since to the marker's Position without a gap.
type Folder struct {
	// Since has, by partition, an offset at or before the first record of those files, or NoRecord. Partitions past
	// its end have no record. It is empty if some of the files are not in this log, or it is not known where.
	Since []int64
	// Complete is the ids of the sites that have answered for all of the files.
	Complete []string
}

// since returns the header's value, such as "3,-,17".
func (f *Folder) since() string {
	if len(f.Since) == 0 {
		return sinceUnknown
	}
	offsets := make([]string, len(f.Since))
	for i, offset := range f.Since {
		if offsets[i] = sinceNone; offset != NoRecord {
			offsets[i] = strconv.FormatInt(offset, 10)
		}
	}
	return strings.Join(offsets, ",")
}

// folder returns nil for a marker that says nothing about its files.
func (d *decoder) folder() *Folder {
	since, hasSince := d.text(headerSince)
	complete, hasComplete := d.text(headerComplete)
	if !hasSince && !hasComplete {
		return nil
	}
	f := &Folder{}
	if hasComplete {
		f.Complete = d.sites(headerComplete, complete)
	}
	if !hasSince || since == sinceUnknown {
		return f
	}
	if strings.Count(since, ",") >= maxPartitions {
		d.check(headerSince, fmt.Errorf("has more than %d offsets", maxPartitions))
		return nil
	}
	for text := range strings.SplitSeq(since, ",") {
		offset := int64(NoRecord)
		if text != sinceNone {
			offset = d.number(headerSince, text, 0, math.MaxInt64)
		}
		f.Since = append(f.Since, offset)
	}
	return f
}
