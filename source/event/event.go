// Package event is the format in which a pipeline says what became of a file: CloudEvents 1.0, as structured JSON.
// docs/reference/events.md specifies it. event.go has the envelope, and generation.go its data.
package event

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"strings"
	"time"
)

// ContentType is that of an encoded event.
const ContentType = "application/cloudevents+json"

// Type is what has happened.
type Type string

// The types of event.
const (
	TypePublished  Type = "chunkline.file.published"
	TypeSuperseded Type = "chunkline.file.superseded"
	TypeFailed     Type = "chunkline.file.failed"
	TypeRestored   Type = "chunkline.file.restored" // written again by a replay
	// TypeKept says that a file has been kept under another name, since a newer one takes its path. It is no receipt.
	TypeKept Type = "chunkline.file.kept"
	// TypeApplied takes the place of TypePublished for a mirror's manifest. It says that the tree is as that lists it.
	TypeApplied Type = "chunkline.mirror.applied"
	// TypeRemoved says that a mirror's file has gone to the kept versions. It is no receipt, and has the manifest's id.
	TypeRemoved Type = "chunkline.file.removed"
	// TypeSkipped says that a receiver's filter leaves the file out. It is neither a success nor a failure.
	// If the receiver does not trust the sender, it names a key as TypeRejected does.
	TypeSkipped Type = "chunkline.file.skipped"
	// TypeRejected says that a validly signed record was refused. It concerns only the holder of the key that it
	// names, since anyone can sign a record that names another sender's generation.
	TypeRejected Type = "chunkline.file.rejected"
)

const (
	specVersion  = "1.0"
	sourcePrefix = "chunkline/"
)

// Event says how a generation has ended. One may be delivered more than once,
// and then has the same ID.
type Event struct {
	SpecVersion     string     `json:"specversion"`
	ID              string     `json:"id"`
	Type            Type       `json:"type"`
	Source          string     `json:"source"`
	Subject         string     `json:"subject"`
	Time            time.Time  `json:"time"`
	DataContentType string     `json:"datacontenttype"`
	Data            Generation `json:"data"`
}

// New returns the event of a consumer group's pipeline about a generation.
func New(t Type, group string, g Generation) Event {
	// A generation is published or superseded once, but can fail and be restored
	// many times. It is skipped once for each key, and rejected once for each key and reason.
	var occasion string
	switch t {
	case TypeFailed, TypeRestored:
		occasion = g.Updated.UTC().Format(time.RFC3339Nano)
	case TypeKept:
		occasion = g.Kept
	case TypeSkipped:
		occasion = g.Key
	case TypeRejected:
		occasion = g.Key + "\x00" + g.Reason
	}
	id := sha256.Sum256([]byte(strings.Join([]string{string(t), group, g.Path, g.Created.UTC().Format(time.RFC3339Nano), g.ID, occasion}, "\x00")))
	return Event{
		SpecVersion: specVersion, ID: hex.EncodeToString(id[:16]), Type: t, Source: SourceOf(group),
		Subject: g.Path, Time: g.Updated, DataContentType: "application/json", Data: g,
	}
}

// SourceOf returns the Source of a consumer group's events.
func SourceOf(group string) string { return sourcePrefix + group }

// Group returns the consumer group of the pipeline that sent the event.
func (e *Event) Group() string { return strings.TrimPrefix(e.Source, sourcePrefix) }

// Decode reads an event. Its Type may be one that this release does not know.
func Decode(data []byte) (Event, error) {
	var e Event
	if err := json.Unmarshal(data, &e); err != nil {
		return Event{}, fmt.Errorf("decode event: %w", err)
	}
	if e.SpecVersion != specVersion || e.ID == "" || !strings.HasPrefix(e.Source, sourcePrefix) {
		return Event{}, fmt.Errorf("decode event: not a CloudEvent %s from chunkline", specVersion)
	}
	return e, nil
}
