package chunk

import (
	"encoding/json"
	"errors"
	"fmt"
	"time"
)

const (
	// MaxHeartbeat is the most bytes that a heartbeat's value may have.
	MaxHeartbeat = 64 << 10
	// MaxInterval is the longest time to the next heartbeat that one may announce, in seconds.
	MaxInterval = 24 * 60 * 60

	heartbeatKind = "heartbeat"
)

// Heartbeat is a record in which a sender says that it is running, and what it still has to do.
type Heartbeat struct {
	// Source is the sender's name, as in its files' records.
	Source string `json:"source"`
	// ID tells senders of one name apart. It stays the same across restarts, and is made like a generation's.
	ID string `json:"id"`
	// Time is by the sender's clock. A heartbeat counts only if it is later than the last.
	Time time.Time `json:"time"`
	// Interval is the seconds until the next heartbeat. It is 0 if the sender is stopping, so that none will come.
	Interval int64 `json:"interval"`
	// Backlog is how many files it has yet to send, and BacklogBytes their size.
	Backlog      int64 `json:"backlog"`
	BacklogBytes int64 `json:"backlog_bytes"`
	// Sites are those whose roster entries it has compared with all of its files.
	Sites []Debt `json:"sites,omitempty"`
}

// Debt is what a sender owes a site.
type Debt struct {
	Site string `json:"site"`
	// Checkpoint is that of the roster entry by which the sender judged.
	Checkpoint string `json:"checkpoint"`
	// Owed is how many files the site has not answered for, and may not be able to get from Kafka.
	Owed int64 `json:"owed"`
}

// Encode returns the key, the headers and the value of the heartbeat's record. It may be signed, but not encrypted.
func (h *Heartbeat) Encode() (key []byte, headers []Header, value []byte, err error) {
	if value, err = json.Marshal(h); err == nil {
		err = h.check(len(value))
	}
	if err != nil {
		return nil, nil, nil, fmt.Errorf("encode a heartbeat: %w", err)
	}
	headers = []Header{{headerVersion, []byte(addressedVersion)}, {headerKind, []byte(heartbeatKind)}}
	return []byte(h.ID + "/" + heartbeatKind), headers, value, nil
}

// IsHeartbeat reports whether a record says that it is a heartbeat.
func IsHeartbeat(headers []Header) bool {
	if kind, _ := onlyValue(headers, headerKind); kind != heartbeatKind {
		return false
	}
	v, _ := onlyValue(headers, headerVersion)
	return v == addressedVersion
}

// DecodeHeartbeat reads a heartbeat's value. An error is always an *Error.
func DecodeHeartbeat(value []byte) (Heartbeat, error) {
	var h Heartbeat
	var err error
	if len(value) <= MaxHeartbeat {
		err = json.Unmarshal(value, &h)
	}
	if err == nil {
		err = h.check(len(value))
	}
	if err != nil {
		return Heartbeat{}, &Error{Header: "value", Index: -1, Reason: Shorten("the heartbeat is invalid: "+err.Error(), maxReason)}
	}
	h.Time = h.Time.UTC()
	return h, nil
}

func (h *Heartbeat) check(size int) error {
	if size > MaxHeartbeat {
		return fmt.Errorf("it has %d bytes; the limit is %d", size, MaxHeartbeat)
	}
	if err := CheckSource(h.Source); err != nil {
		return fmt.Errorf("its source %w", err)
	}
	if err := checkID(h.ID); err != nil {
		return fmt.Errorf("its id %w", err)
	}
	switch {
	case h.Time.IsZero() || !fitsRFC3339(h.Time):
		return errors.New("it has no time")
	case h.Interval < 0 || h.Interval > MaxInterval:
		return fmt.Errorf("its interval is not from 0 to %d seconds", MaxInterval)
	case h.Backlog < 0 || h.BacklogBytes < 0:
		return errors.New("its backlog is negative")
	}
	for _, debt := range h.Sites {
		if checkID(debt.Site) != nil || checkName(debt.Checkpoint, maxSource) != nil || debt.Owed < 0 {
			return fmt.Errorf("what it says of the site %s is not an id, a checkpoint and a number of files", quote(debt.Site))
		}
	}
	return nil
}
