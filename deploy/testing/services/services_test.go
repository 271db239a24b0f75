package services

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestKafkaKeepsRecordsAcrossRestarts(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	defer cancel()
	began := time.Now()
	kafka, err := StartPrivateKafka(ctx, t.TempDir())
	check(t, err)
	defer kafka.Kill()
	t.Logf("started in %v", time.Since(began))

	producer, err := kgo.NewClient(kgo.SeedBrokers(kafka.Brokers...), kgo.DefaultProduceTopic("files"))
	check(t, err)
	defer producer.Close()
	_, err = kadm.NewClient(producer).CreateTopic(ctx, 1, 1, nil, "files")
	check(t, err)

	want := []string{"before stop", "before kill", "after"}
	for i, end := range []func(){kafka.Stop, kafka.Kill} {
		check(t, producer.ProduceSync(ctx, kgo.StringRecord(want[i])).FirstErr())
		began = time.Now()
		end()
		ended := time.Now()
		if probeKafka(ctx, kafka.Brokers[0]) == nil {
			t.Fatal("the broker answers after its end")
		}
		check(t, kafka.Start(ctx))
		t.Logf("ended in %v, back in %v", ended.Sub(began), time.Since(ended))
	}
	check(t, producer.ProduceSync(ctx, kgo.StringRecord(want[2])).FirstErr())

	consumer, err := kgo.NewClient(kgo.SeedBrokers(kafka.Brokers...), kgo.ConsumeTopics("files"),
		kgo.ConsumerGroup("readers"), kgo.SessionTimeout(2*time.Second), kgo.HeartbeatInterval(200*time.Millisecond))
	check(t, err)
	defer consumer.Close()
	var got []string
	for len(got) < len(want) {
		fetches := consumer.PollFetches(ctx)
		check(t, fetches.Err())
		fetches.EachRecord(func(r *kgo.Record) { got = append(got, string(r.Value)) })
	}
	if !slices.Equal(got, want) {
		t.Fatalf("read %q, want %q", got, want)
	}
}

func TestS3ServersStoreObjects(t *testing.T) {
	kind, err := Selected()
	check(t, err)
	for _, server := range []struct {
		name  string
		kind  Kind
		start starter[S3]
	}{
		{"embedded", Embedded, StartEmbeddedS3},
		{"MinIO", Real, StartMinIO},
		{"SeaweedFS", Real, StartSeaweedFS},
	} {
		t.Run(server.name, func(t *testing.T) {
			if server.kind == Real && kind != Real {
				t.Skipf("needs %s=%s", EnvServices, Real)
			}
			ctx, began := t.Context(), time.Now()
			store, err := server.start(ctx, t.TempDir())
			check(t, err)
			defer store.Stop()
			t.Logf("started in %v", time.Since(began))

			check(t, store.CreateBucket(ctx, "files"))
			check(t, store.CreateBucket(ctx, "files"))
			client, err := store.Client()
			check(t, err)
			want := make([]byte, 6<<20)
			rand.Read(want)
			_, err = client.PutObject(ctx, "files", "a/b", bytes.NewReader(want), int64(len(want)), minio.PutObjectOptions{PartSize: 5 << 20})
			check(t, err)
			object, err := client.GetObject(ctx, "files", "a/b", minio.GetObjectOptions{})
			check(t, err)
			defer object.Close()
			got, err := io.ReadAll(object)
			check(t, err)
			if !bytes.Equal(got, want) {
				t.Error("the object came back changed")
			}

			stranger := store.Via(store.Endpoint)
			stranger.SecretKey = "not the secret"
			if stranger.CreateBucket(ctx, "other") == nil {
				t.Error("a wrong secret key was accepted")
			}
			store.Stop()
			if _, err := client.ListBuckets(ctx); err == nil {
				t.Error("the server answers after Stop")
			}
		})
	}
}

func TestEnvironmentNamesRunningServers(t *testing.T) {
	ctx := t.Context()
	own, err := startSet(ctx, t.TempDir(), StartEmbeddedKafka, StartEmbeddedS3)
	check(t, err)
	defer own.Stop()
	if dir, _ := os.Getwd(); dir != startDir {
		t.Errorf("the working directory moved to %s", dir)
	}
	t.Setenv(EnvBrokers, own.Kafka.Brokers[0])
	t.Setenv(EnvS3Endpoint, own.S3.Endpoint)
	t.Setenv("AWS_ACCESS_KEY_ID", own.S3.AccessKey)
	t.Setenv("AWS_SECRET_ACCESS_KEY", own.S3.SecretKey)
	t.Setenv("AWS_REGION", "")

	named, err := Start(ctx, t.TempDir())
	check(t, err)
	if !slices.Equal(named.Env(), own.Env()) {
		t.Errorf("settings are %q, want %q", named.Env(), own.Env())
	}
	if named.Kafka.Restartable || named.Kafka.Start(ctx) == nil {
		t.Error("brokers named in the environment claim to be restartable")
	}
	named.Stop()
	check(t, probeKafka(ctx, own.Kafka.Brokers[0]))
	check(t, own.S3.probe(ctx))
}

func TestUnusableSettingsAreRefused(t *testing.T) {
	t.Setenv(EnvBrokers, "")
	t.Setenv(EnvS3Endpoint, "")
	t.Setenv(EnvServices, "rael")
	if _, err := Start(t.Context(), t.TempDir()); err == nil {
		t.Error("a misspelt kind was accepted")
	}
	t.Setenv(EnvServices, string(Real))
	t.Setenv(EnvCache, t.TempDir())
	if _, err := Start(t.Context(), t.TempDir()); !errors.Is(err, ErrNotInstalled) {
		t.Errorf("with an empty cache: %v, want %v", err, ErrNotInstalled)
	}
}
