package rig

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"

	"chunkline/deploy/testing/services"
)

// StartKafkaOnly returns a pipeline that has its topics and no store, coordinator or worker, for
// a caller that starts "receive" with Command. Open and Read look in directory. Of the Config
// it takes Program, the Kafka of Services, Dir, Partitions and SenderFlags.
func StartKafkaOnly(ctx context.Context, c Config, directory string) (*Pipeline, error) {
	c.Services, c.Directory, c.Partitions = &services.Set{Kafka: c.Services.Kafka}, true, cmp.Or(c.Partitions, 12)
	dir, err := filepath.Abs(c.Dir)
	if err == nil {
		err = os.MkdirAll(dir, 0o755)
	}
	if err != nil {
		return nil, err
	}
	name := "rig-" + strings.ToLower(rand.Text()[:10])
	p := &Pipeline{ProcessGroup: ProcessGroup{Dir: dir}, Topic: name, DeadTopic: name + ".dead", Group: name, Directory: directory, config: c}
	if p.kafka, err = p.KafkaClient(); err != nil {
		return nil, err
	}
	p.Admin = kadm.NewClient(p.kafka)
	if err := errors.Join(p.CreateTopic(ctx, p.Topic, c.Partitions), p.CreateTopic(ctx, p.DeadTopic, 1)); err != nil {
		return nil, errors.Join(fmt.Errorf("start pipeline: %w", err), p.Close())
	}
	return p, nil
}
