// Package delivered lets a sender recognise a directory that its own topic is delivered to, whose files would
// otherwise go round for ever. A pipeline leaves an empty file in the directory's .chunkline for each topic that it
// reads, named for the topic's identity. The package is not meant for other programs.
package delivered

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"chunkline/source/chunk"
	"chunkline/source/kafka"
	"chunkline/source/retry"
)

const (
	markPrefix = "topic-"

	// renewEvery bounds how long a topic that was created again goes unmarked.
	renewEvery   = 30 * time.Second
	retryEvery   = time.Second
	kafkaTimeout = 10 * time.Second
)

// Topic identifies a topic. Its name alone does not, since a directory may be relayed to another cluster.
type Topic struct {
	Cluster string
	Name    string
	ID      string // in hexadecimal; all zeros before Kafka 2.8
}

// Mark returns the name, below a directory, of the file that says that the topic is delivered there.
func (t Topic) Mark() string {
	identity := t.ID
	if strings.Trim(identity, "0") == "" {
		sum := sha256.Sum256([]byte(t.Cluster + "\n" + t.Name))
		identity = hex.EncodeToString(sum[:16])
	}
	return filepath.Join(chunk.Reserved, markPrefix+identity)
}

// To reports whether the topic is delivered to dir.
func (t Topic) To(dir string) bool {
	_, err := os.Lstat(filepath.Join(dir, t.Mark()))
	return err == nil
}

// KeepMarked marks dir as the destination of these topics and no others, and keeps it so until ctx ends or stop
// is called. It returns after the first attempt. It creates no directory, so the marks wait for the pipeline to
// make its own.
func KeepMarked(ctx context.Context, dir string, brokers []kgo.Opt, topics []string, log *slog.Logger) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var warned bool
	renew := func() time.Duration {
		if _, err := os.Stat(filepath.Join(dir, chunk.Reserved)); err != nil {
			return retryEvery
		}
		marks, err := listMarks(ctx, brokers, topics)
		if err != nil { // the pipeline reports Kafka's outages
			return renewEvery
		}
		if err := replaceMarks(dir, marks); err != nil && !warned {
			warned = true
			log.Warn("the destination cannot be marked yet, so a sender that watches it may send its files back to the topic", "reason", err)
		}
		return renewEvery
	}
	pause := renew()
	var running sync.WaitGroup
	running.Go(func() {
		for retry.Sleep(ctx, pause) == nil {
			pause = renew()
		}
	})
	return func() {
		cancel()
		running.Wait()
	}
}

func listMarks(ctx context.Context, brokers []kgo.Opt, names []string) (marks []string, err error) {
	client, err := kgo.NewClient(append(slices.Clip(brokers), kgo.DisableClientMetrics())...)
	if err != nil {
		return nil, err
	}
	defer client.Close()
	ctx, cancel := context.WithTimeout(ctx, kafkaTimeout)
	defer cancel()
	topics, _, err := kafka.Describe(ctx, client, names...)
	for _, t := range topics {
		if t.Err != nil {
			return nil, fmt.Errorf("topic %q: %w", t.Name, t.Err)
		}
		marks = append(marks, Topic{t.Cluster, t.Name, hex.EncodeToString(t.ID[:])}.Mark())
	}
	return marks, err
}

func replaceMarks(dir string, marks []string) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	entries, err := fs.ReadDir(root.FS(), chunk.Reserved)
	for _, entry := range entries {
		name := filepath.Join(chunk.Reserved, entry.Name())
		if i := slices.Index(marks, name); i >= 0 {
			marks = slices.Delete(marks, i, i+1)
		} else if strings.HasPrefix(entry.Name(), markPrefix) {
			_ = root.Remove(name) // another worker may have been first
		}
	}
	for _, name := range marks {
		err = errors.Join(err, root.WriteFile(name, nil, 0o600))
	}
	return err
}
