package journal

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"go.etcd.io/bbolt"

	"chunkline/source/internal/model"
)

// What an entry says of Kafka and of the pipelines holds only for the topic that its generation was sent to. A
// topic of the same name in another cluster, or one that was deleted and created again, has none of it. So the
// journal is bound to the topic in use, and presents the entries of any other as not sent. model.Entry.LeaveTopic has
// the exception.

const originsKey = "origins/" // and the bucket's name

// Origin identifies the topic that a sender writes to.
type Origin struct {
	Cluster string `json:"cluster"`
	Topic   string `json:"topic"`   // all zeros before Kafka 2.8
	Brokers string `json:"brokers"` // a fingerprint of the bootstrap brokers
}

// origins is the first and the last topic that the journal was bound to. Its format belongs to entryVersion.
type origins struct {
	First Origin `json:"first"`
	Last  Origin `json:"last"`
}

// RequireKnownOrigin makes an entry count only if it proves which topic it was sent to. That is for a sender that
// removes files on the strength of their receipts. It must be called before the journal is used.
func (j *Journal) RequireKnownOrigin() { j.requireOrigin = true }

// Origin returns the topic that the journal is bound to. Its Cluster is empty if that is not known.
func (j *Journal) Origin() Origin {
	if bound := j.bound.Load(); bound != nil {
		return bound.Last
	}
	return Origin{}
}

// Bind says which topic the sender has connected to.
func (j *Journal) Bind(ctx context.Context, topic Origin) error {
	bound, err := j.readOrigins(ctx)
	if err == nil && bound.Last != topic {
		bound = origins{First: cmp.Or(bound.First, topic), Last: topic}
		value, _ := json.Marshal(bound) // it holds only strings
		err = j.transact(ctx, (*database).update, func(tx *bbolt.Tx) error { return tx.Bucket([]byte(metaBucket)).Put(j.originsKey(), value) })
	}
	if err == nil {
		j.bound.Store(&bound)
	}
	return err
}

// Assume stands in for Bind while Kafka has not been asked. The same bootstrap brokers are taken to lead to the
// same topic as last time, and others to a new one. It writes nothing.
func (j *Journal) Assume(ctx context.Context, brokers string) error {
	bound, err := j.readOrigins(ctx)
	if bound.Last.Brokers != brokers {
		bound.Last = Origin{Brokers: brokers}
	}
	bound.First = cmp.Or(bound.First, bound.Last)
	j.bound.Store(&bound)
	return err
}

func (j *Journal) originsKey() []byte { return append([]byte(originsKey), j.bucket...) }

func (j *Journal) readOrigins(ctx context.Context) (stored origins, err error) {
	err = j.transact(ctx, (*database).view, func(tx *bbolt.Tx) error {
		value := tx.Bucket([]byte(metaBucket)).Get(j.originsKey())
		if value == nil {
			return nil
		}
		if err := json.Unmarshal(value, &stored); err != nil {
			return damaged(fmt.Errorf("the topic's identity: %w", err))
		}
		return nil
	})
	return stored, err
}

// sentHere reports whether an entry's generation counts as sent to the topic that the journal is bound to.
func (j *Journal) sentHere(e *model.Entry) bool {
	bound := j.bound.Load()
	if bound == nil {
		return true
	}
	here := bound.Last
	hasTopicIDs := strings.Trim(e.TopicID, "0") != "" && strings.Trim(here.Topic, "0") != ""
	switch {
	case e.ClusterID != "" && e.ClusterID != here.Cluster:
		return false
	case hasTopicIDs: // which are random, so that they also tell clusters apart
		return e.TopicID == here.Topic
	case e.ClusterID != "": // the topic ids differ if Kafka has begun to give them since
		return e.TopicID == here.Topic || !j.requireOrigin
	}
	// The entry is older than version 4, and has no topic id. It is presumed to be of the first cluster that this
	// release has met, so that an upgrade does not send every file again.
	return !j.requireOrigin && here.Cluster == bound.First.Cluster && (e.BrokersID == "" || e.BrokersID == bound.First.Brokers)
}

// read decodes an entry, less what does not hold for the topic that the journal is bound to.
func (j *Journal) read(tx *bbolt.Tx, key, value []byte) (model.Entry, error) {
	e, err := j.decode(tx.Bucket([]byte(metaBucket)), key, value)
	if err == nil && !j.sentHere(&e) {
		e.LeaveTopic()
	}
	return e, err
}
