package journal

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"chunkline/source/internal/model"
)

// View reads one topic of a journal that a sender may be using. It takes no lock and writes nothing.
type View struct {
	// Topics are all that the journal has, and Sites is what it remembers of this topic's roster.
	Topics []string
	Sites  model.Sites

	file    *os.File
	meta    metaCopy
	journal *Journal // only decodes
}

// getter is the meta bucket, or a copy of it.
type getter interface{ Get(key []byte) []byte }

// metaCopy is the content of the meta bucket.
type metaCopy map[string][]byte

func (m metaCopy) Get(key []byte) []byte { return m[string(key)] }

// OpenView opens a journal. The view of a topic that it does not have is empty.
func OpenView(ctx context.Context, name, topic string) (*View, error) {
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	v := &View{file: file, meta: metaCopy{}, journal: &Journal{bucket: []byte(topicBucket + topic)}}
	if info, err := file.Stat(); err == nil && info.Size() == 0 { // an empty file holds no journal yet
		return v, nil
	}
	if err := v.load(ctx); err != nil {
		return nil, errors.Join(fmt.Errorf("journal %s: %w", name, err), file.Close())
	}
	return v, nil
}

func (v *View) load(ctx context.Context) error {
	if err := readUnlocked(ctx, v.file, nil, func(bucket, _ []byte) error {
		if topic, ok := strings.CutPrefix(string(bucket), topicBucket); ok {
			v.Topics = append(v.Topics, topic)
		}
		return nil
	}); err != nil {
		return err
	}
	if err := v.readMeta(ctx); err != nil || len(v.meta) == 0 {
		return err
	}
	if found := string(v.meta[versionKey]); found != strconv.Itoa(version) {
		return unknownVersion(found)
	}
	if value := v.meta.Get(v.journal.sitesKey()); value != nil {
		if err := json.Unmarshal(value, &v.Sites); err != nil {
			return damaged(fmt.Errorf("the roster: %w", err))
		}
	}
	return nil
}

func (v *View) readMeta(ctx context.Context) error {
	return readUnlocked(ctx, v.file, []byte(metaBucket), func(key, value []byte) error {
		v.meta[string(key)] = value
		return nil
	})
}

// Each visits the entries in the order of their paths, each as it is at that moment.
func (v *View) Each(ctx context.Context, visit func(*model.Entry) error) error {
	if len(v.Topics) == 0 {
		return nil
	}
	var visitErr error
	err := readUnlocked(ctx, v.file, v.journal.bucket, func(key, value []byte) error {
		e, err := v.journal.decode(v.meta, key, value)
		if errors.Is(err, ErrDamaged) && v.readMeta(ctx) == nil { // it may name a site that has only just answered
			e, err = v.journal.decode(v.meta, key, value)
		}
		if err != nil {
			return err
		}
		visitErr = cmp.Or(ctx.Err(), visit(&e))
		return visitErr
	})
	if err != nil && visitErr == nil {
		return fmt.Errorf("journal %s: %w", v.file.Name(), err)
	}
	return err
}

// Close closes the file.
func (v *View) Close() error { return v.file.Close() }
