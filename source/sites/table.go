package sites

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/time/rate"

	"chunkline/source/envelope"
	"chunkline/source/kafka"
	"chunkline/source/roster"
	"chunkline/source/trust"
)

// table is each site's latest entry. Only a tombstone removes one, so a site that has gone silent is still known to a
// running reader after the topic has been recreated.
type table struct {
	topic   string       // the chunk topic
	trusted *trust.Sites // nil if any record is believed
	entries map[string]roster.Entry
	// incarnation is the id of the roster's topic.
	incarnation string
	changed     bool // since the last snapshot

	log     *slog.Logger
	warning rate.Sometimes
}

func newTable(topic string, log *slog.Logger) *table {
	return &table{topic: topic, entries: map[string]roster.Entry{}, log: log, warning: rate.Sometimes{First: 3, Interval: 5 * time.Minute}}
}

// enter notes which incarnation of the topic is about to be read from its start. That tells whether the sites that were
// once found in it are still there.
func (t *table) enter(incarnation string) {
	if incarnation != t.incarnation {
		t.incarnation, t.changed = incarnation, true
		maps.DeleteFunc(t.entries, func(_ string, e roster.Entry) bool { return e.Incarnation == incarnation })
	}
}

// restart empties the table, to fill it under another trust file.
func (t *table) restart(trusted *trust.Sites) {
	t.trusted, t.changed = trusted, true
	clear(t.entries)
}

func (t *table) snapshot(access roster.Access) roster.Roster {
	t.changed = false
	r := roster.Roster{Access: access, Incarnation: t.incarnation}
	r.Sites = slices.SortedFunc(maps.Values(t.entries), func(a, b roster.Entry) int { return cmp.Compare(a.Site, b.Site) })
	if t.trusted != nil {
		r.Signed, r.Trusted = true, t.trusted.All()
	}
	return r
}

// add takes records in the log's order. fresh says that they have only just been written. It decodes only each site's
// latest usable record, so a long tail that Kafka has not compacted costs little.
func (t *table) add(records []*kgo.Record, fresh bool) {
	if t.trusted != nil {
		records = byTimeWritten(records)
	}
	settled := map[string]bool{}
	for _, r := range slices.Backward(records) {
		if settled[string(r.Key)] {
			continue
		}
		if err := t.take(r, fresh); err != nil {
			t.warning.Do(func() {
				t.log.Warn("ignoring a record in the roster", "topic", r.Topic, "offset", r.Offset, "reason", err)
			})
		} else {
			settled[string(r.Key)] = true
		}
	}
}

// byTimeWritten orders records by the time that they claim, so that an old one which is written again hides no newer one.
// It drops tombstones, which nobody has signed.
func byTimeWritten(records []*kgo.Record) []*kgo.Record {
	written := make(map[*kgo.Record]time.Time, len(records))
	records = slices.DeleteFunc(records, func(r *kgo.Record) bool { return r.Value == nil })
	for _, r := range records {
		var claim struct {
			Written time.Time `json:"written"`
		}
		_ = json.Unmarshal(r.Value, &claim) // junk comes first, and is refused if nothing later is believed
		written[r] = claim.Written
	}
	slices.SortStableFunc(records, func(a, b *kgo.Record) int { return written[a].Compare(written[b]) })
	return records
}

func (t *table) take(r *kgo.Record, fresh bool) error {
	held, known := t.entries[string(r.Key)]
	if r.Value == nil {
		delete(t.entries, string(r.Key))
		t.changed = t.changed || known
		return nil
	}
	e, err := t.open(r)
	switch {
	case err != nil:
		return err
	case t.trusted != nil:
		// Only the signed time tells an entry from a replay. One that is still in the future came from a wrong clock.
		if known && e.Written.Before(held.Written) && time.Until(held.Written) < roster.SilentAfter {
			return nil
		}
	case fresh:
		e.Heard = time.Now()
	default:
		e.Heard = r.Timestamp
	}
	e.Incarnation = t.incarnation
	t.entries[e.Site], t.changed = e, true
	return nil
}

// open decodes a record, and checks that it belongs where it is and is believed.
func (t *table) open(r *kgo.Record) (roster.Entry, error) {
	e, err := roster.Decode(r.Value)
	switch {
	case err != nil:
		return e, err
	case e.Site != string(r.Key):
		return e, errors.New("its key is not its site's id")
	case e.Topic != t.topic:
		return e, fmt.Errorf("it is about topic %.249q", e.Topic)
	}
	key, err := envelope.VerifyAs(envelope.KindEntry, kafka.HeadersOf(r), r.Value)
	if err == nil {
		e.Key = envelope.KeyID(key)
	}
	if t.trusted == nil {
		return e, nil
	}
	group := e.Group
	if err == nil {
		e.Group, err = t.trusted.Check(key, e.Site)
	}
	if err != nil {
		return e, fmt.Errorf("the entry of group %.255q is not trusted: %w", group, err)
	}
	return e, nil
}
