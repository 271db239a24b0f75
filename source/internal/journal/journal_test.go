package journal

import (
	"crypto/sha256"
	"encoding"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"

	"go.etcd.io/bbolt"

	"chunkline/source/chunk"
	"chunkline/source/internal/model"
)

var quiet = slog.New(slog.DiscardHandler)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func copyOfSample(t *testing.T) string { return copyOf(t, "testdata/version1.db") }

func copyOf(t *testing.T, sample string) string {
	data, err := os.ReadFile(sample)
	must(t, err)
	file := filepath.Join(t.TempDir(), "journal.db")
	must(t, os.WriteFile(file, data, 0o600))
	return file
}

// sample is what testdata/version1.db holds for the topic "files": the text
// "hello, world" with its first chunk acknowledged.
func sample(t *testing.T) model.Entry {
	sha := sha256.New()
	sha.Write([]byte("hello"))
	state, err := sha.(encoding.BinaryMarshaler).MarshalBinary()
	must(t, err)
	return model.Entry{
		Path: "site/greeting.txt", Created: time.Date(2026, 1, 2, 3, 4, 5, 6, time.UTC), ID: "QH3ZK5XW", State: model.Sending,
		FileVersion: model.Version{Size: 12, Seconds: 1767000000, Nanos: 7, Changed: 1767000001000000008, Inode: 1 << 63, PermBits: 0o640},
		TopicID:     "000102030405060708090a0b0c0d0e0f", Source: "edge-1", ChunkSize: 5, Stripe: 3355443, Lane: 9,
		Acked:   model.Checkpoint{Chunks: 1, CRC: chunk.Checksum([]byte("hello")), SHA256: state},
		Updated: time.Date(2026, 1, 2, 3, 4, 6, 0, time.UTC), Missing: time.Date(2026, 1, 3, 0, 0, 0, 0, time.UTC),
	}
}

func TestVersion1IsRead(t *testing.T) {
	file := copyOfSample(t)
	for topic, want := range map[string][]model.Entry{"files": {sample(t)}, "other": nil} {
		j, err := OpenShared(t.Context(), file, topic, quiet)
		must(t, err)
		got, err := j.Unfinished(t.Context())
		must(t, err)
		if !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, want %+v", topic, got, want)
		}
	}
}

// answered is what the sample holds for the topic "answered".
var answered = model.Entry{
	Path: "f", ID: "B2M7T4YD", State: model.Sent, ReplyTo: "answered.events.site", Published: []string{"a", "b"}, Superseded: true, Resends: 2,
}

func TestVersion1HoldsReceipts(t *testing.T) {
	j, err := OpenShared(t.Context(), copyOfSample(t), "answered", quiet)
	must(t, err)
	if got, err := j.Get(t.Context(), "f"); err != nil || !reflect.DeepEqual(got, answered) {
		t.Errorf("got %+v (%v), want %+v", got, err, answered)
	}
}

func TestVersion1HoldsMetadata(t *testing.T) {
	want := model.Entry{Path: "f", ID: "C7N2WQ4L", State: model.Sending, FollowsPublished: true, Meta: chunk.Metadata{"site": "é, 1"}}
	j, err := OpenShared(t.Context(), copyOf(t, "testdata/version1-meta.db"), "files", quiet)
	must(t, err)
	if got, err := j.Get(t.Context(), "f"); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v (%v), want %+v", got, err, want)
	}
}

func TestVersion2EntryIsRead(t *testing.T) {
	sha := sha256.Sum256([]byte("hello, world"))
	want := model.Entry{
		Version: 2, Path: "f", ID: "D5R8KM2P", State: model.Sent, TopicID: "0f", SHA256: sha[:], Writer: true,
		Positions: model.Positions{{Partition: 3, LeaderEpoch: 7, Offset: 1 << 40}},
	}
	j, err := OpenShared(t.Context(), copyOf(t, "testdata/version2.db"), "files", quiet)
	must(t, err)
	var got []model.Entry
	for _, topicID := range []string{"0f", "another"} {
		must(t, j.InKafka(t.Context(), topicID, func(e model.Entry) { got = append(got, e) }))
	}
	if !reflect.DeepEqual(got, []model.Entry{want}) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

// version3 is what testdata/version3.db holds for the topic "files".
var version3 = model.Entry{
	Version: 3, Path: "2026/f", ID: "F6T3PX7A", State: model.Sent, Published: []string{"a"}, Skipped: []string{"b"}, Unsettled: true,
	Date:   model.Date{Seconds: 1767225600, File: "/logs/f", Inode: 7, Born: 1767225600000000001},
	Marker: true, Hashed: true, Acked: model.Checkpoint{Chunks: 1, Omitted: 5},
	Base: &model.Base{ID: "E4W9NB3C", Created: time.Date(2026, 1, 2, 3, 4, 5, 6, time.UTC)},
}

func TestVersion3EntryIsRead(t *testing.T) {
	j, err := OpenShared(t.Context(), copyOf(t, "testdata/version3.db"), "files", quiet)
	must(t, err)
	if got, err := j.Get(t.Context(), version3.Path); err != nil || !reflect.DeepEqual(got, version3) {
		t.Errorf("got %+v (%v), want %+v", got, err, version3)
	}
	// Its chunks' hashes are no signature, and go when the entry does.
	if got, err := j.Signature(t.Context(), version3.Path, version3.ID); err != nil || got.Sums != nil || countKeys(t, j, j.hashesBucket()) == 0 {
		t.Errorf("got the signature %+v (%v), want only hashes", got, err)
	}
	must(t, j.Update(t.Context(), []string{version3.Path}, func(int, model.Entry) model.Entry { return model.Entry{Path: version3.Path, ID: "NEXT"} }))
	if left := countKeys(t, j, j.hashesBucket()); left > 0 {
		t.Errorf("%d pages of hashes are left", left)
	}
}

// version4 is what testdata/version4.db holds for the topic "files", which was first bound to the cluster "first".
var version4 = model.Entry{
	Version: 4, Path: "2026/a/f", ID: "G7U4QY8B", State: model.Sent, Published: []string{"a"}, Closed: true, DirModes: []fs.FileMode{0o750},
	ClusterID: "last", TopicID: "0f", BrokersID: "brokers", Earlier: &model.Content{Size: 5, SHA256: []byte{1, 2, 3}},
}

func TestVersion4EntryIsRead(t *testing.T) {
	j, err := OpenShared(t.Context(), copyOf(t, "testdata/version4.db"), "files", quiet)
	must(t, err)
	must(t, j.Assume(t.Context(), "brokers"))
	if got, err := j.Get(t.Context(), version4.Path); err != nil || !reflect.DeepEqual(got, version4) {
		t.Errorf("got %+v (%v), want %+v", got, err, version4)
	}
	if got, want := *j.bound.Load(), (origins{Origin{"first", "0e", "others"}, Origin{"last", "0f", "brokers"}}); got != want {
		t.Errorf("got the origins %+v, want %+v", got, want)
	}
}

func TestNewerEntryIsRefused(t *testing.T) {
	if _, err := new(Journal).decode(nil, []byte("f"), []byte(`{"version":5}`)); err == nil || !strings.Contains(err.Error(), "format version 5") {
		t.Errorf("got %v, want a refusal of version 5", err)
	}
}

func TestNewerVersionIsRefused(t *testing.T) {
	file := copyOfSample(t)
	db, err := bbolt.Open(file, 0o600, nil)
	must(t, err)
	must(t, db.Update(func(tx *bbolt.Tx) error { return tx.Bucket([]byte(metaBucket)).Put([]byte(versionKey), []byte("2")) }))
	must(t, db.Close())

	_, held := OpenExclusive(t.Context(), file, "files")
	_, shared := OpenShared(t.Context(), file, "files", quiet)
	for _, err := range []error{held, shared} {
		if err == nil || !strings.Contains(err.Error(), `version "2"`) {
			t.Errorf("got %v, want a refusal of version 2", err)
		}
	}
}

func TestHeldJournalIsRefusedToOthers(t *testing.T) {
	file := copyOfSample(t)
	j, err := OpenExclusive(t.Context(), file, "files")
	must(t, err)
	defer j.Close()
	if _, err := OpenExclusive(t.Context(), file, "other"); !errors.Is(err, ErrLocked) {
		t.Errorf("got %v, want ErrLocked", err)
	}
}

func TestSharersLoseNoUpdate(t *testing.T) {
	const sharers, updates = 3, 10
	file := copyOfSample(t)
	var j *Journal
	var group sync.WaitGroup
	for range sharers {
		own, err := OpenShared(t.Context(), file, "files", quiet)
		must(t, err)
		j = own
		group.Go(func() {
			for range updates {
				err := own.Update(t.Context(), []string{"f"}, func(_ int, old model.Entry) model.Entry { return model.Entry{Path: "f", Lane: old.Lane + 1} })
				if err != nil {
					t.Error(err)
				}
			}
		})
	}
	group.Wait()
	if e, err := j.Get(t.Context(), "f"); err != nil || e.Lane != sharers*updates {
		t.Errorf("counted %d (%v), want %d", e.Lane, err, sharers*updates)
	}
}

func TestPruneForgetsOnlyWhatStayedMissing(t *testing.T) {
	j, err := OpenExclusive(t.Context(), filepath.Join(t.TempDir(), "journal.db"), "files")
	must(t, err)
	defer j.Close()
	paths := []string{"back", "here", "recently"}
	for i := range pruneStep + 1 {
		paths = append(paths, fmt.Sprint("gone", i))
	}
	must(t, j.Update(t.Context(), paths, func(i int, _ model.Entry) model.Entry { return model.Entry{Path: paths[i], State: model.Sending} }))

	start := time.Now()
	for _, pass := range []struct {
		after   time.Duration
		present string
	}{{0, "here recently"}, {2 * pruneEvery, "here back"}, {retention + time.Hour, "here"}} {
		must(t, j.Prune(t.Context(), start.Add(pass.after), func(path string) bool { return strings.Contains(pass.present, path) }))
	}
	left, err := j.Unfinished(t.Context())
	must(t, err)
	if len(left) != 3 || left[0].Path != "back" || left[1].Path != "here" || left[2].Path != "recently" {
		t.Errorf("%d entries are left, want back, here and recently", len(left))
	}
}
