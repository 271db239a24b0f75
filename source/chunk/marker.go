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
