package embedded

import (
	"context"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/versity/versitygw/backend"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func startKafkaWithClient(t *testing.T, dir string) (*Kafka, *kgo.Client) {
	t.Helper()
	broker, err := StartKafka(KafkaConfig{Dir: dir})
	check(t, err)
	t.Cleanup(broker.Close)
	client, err := kgo.NewClient(kgo.SeedBrokers(broker.Addr()), kgo.DefaultProduceTopic("files"))
	check(t, err)
	t.Cleanup(client.Close)
	return broker, client
}

// The crash follows a clean restart, so that it leaves the snapshots of that one behind, stale.
func TestKafkaSurvivesCloseAndCrash(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	dir, crashed := t.TempDir(), t.TempDir()

	broker, client := startKafkaWithClient(t, dir)
	_, err := kadm.NewClient(client).CreateTopic(ctx, 1, 1, nil, "files")
	check(t, err)
	check(t, client.ProduceSync(ctx, kgo.StringRecord("a")).FirstErr())
	broker.Close()

	_, client = startKafkaWithClient(t, dir)
	check(t, client.ProduceSync(ctx, kgo.StringRecord("b")).FirstErr())
	var commit kadm.Offsets
	commit.AddOffset("files", 0, 2, -1)
	check(t, kadm.NewClient(client).CommitAllOffsets(ctx, "workers", commit))
	// The files of a running broker are what SIGKILL would leave.
	check(t, os.CopyFS(crashed, os.DirFS(dir)))

	_, client = startKafkaWithClient(t, crashed)
	offsets, err := kadm.NewClient(client).FetchOffsets(ctx, "workers")
	check(t, err)
	if got, _ := offsets.Lookup("files", 0); got.At != 2 {
		t.Errorf("committed offset is %d, want 2", got.At)
	}
	check(t, client.ProduceSync(ctx, kgo.StringRecord("c")).FirstErr())
	client.AddConsumeTopics("files")
	var got string
	for len(got) < 3 {
		fetches := client.PollFetches(ctx)
		check(t, fetches.Err())
		fetches.EachRecord(func(r *kgo.Record) { got += string(r.Value) })
	}
	if got != "abc" {
		t.Errorf("read %q, want abc", got)
	}
}

func startS3WithClient(t *testing.T, cfg S3Config) (*S3, *minio.Client) {
	t.Helper()
	server, err := StartS3(cfg)
	check(t, err)
	t.Cleanup(func() { check(t, server.Close()) })
	client, err := minio.New(loopback(server.Port()), &minio.Options{
		Creds:      credentials.NewStaticV4(cfg.AccessKey, cfg.SecretKey, ""),
		Region:     Region,
		MaxRetries: 1,
	})
	check(t, err)
	return server, client
}

func TestS3KeepsABucketInAChosenDirectory(t *testing.T) {
	for _, metadata := range []string{"detected", "sidecar"} {
		t.Run(metadata, func(t *testing.T) {
			ctx := t.Context()
			t.Chdir(t.TempDir())
			if metadata == "sidecar" {
				check(t, os.MkdirAll(filepath.Join("state", sidecarFolder), 0o755))
			}
			cfg := S3Config{Dir: "state", AccessKey: "user", SecretKey: "password", Buckets: []Bucket{{Name: "out", Dir: "delivered"}}}
			server, client := startS3WithClient(t, cfg)
			if _, err := StartS3(cfg); err == nil {
				t.Fatal("a second server started in the same process")
			}
			_, err := client.PutObject(ctx, "out", "a/b.txt", strings.NewReader("hello"), 5,
				minio.PutObjectOptions{UserMetadata: map[string]string{"Generation": "7"}})
			check(t, err)
			check(t, server.Close())
			if got, err := os.ReadFile("delivered/a/b.txt"); string(got) != "hello" {
				t.Fatalf("the file holds %q, %v", got, err)
			}

			cfg.Port = server.Port()
			_, client = startS3WithClient(t, cfg)
			info, err := client.StatObject(ctx, "out", "a/b.txt", minio.StatObjectOptions{})
			check(t, err)
			if got := info.UserMetadata["Generation"]; got != "7" {
				t.Errorf("metadata after a restart is %q, want 7", got)
			}
			var keys []string
			for object := range client.ListObjectsIter(ctx, "out", minio.ListObjectsOptions{Recursive: true}) {
				check(t, object.Err)
				keys = append(keys, object.Key)
			}
			if len(keys) != 1 || keys[0] != "a/b.txt" {
				t.Errorf("listed %q, want a/b.txt alone", keys)
			}
			check(t, client.RemoveObject(ctx, "out", "a/b.txt", minio.RemoveObjectOptions{}))
			err = client.MakeBucket(ctx, "out", minio.MakeBucketOptions{})
			if code := minio.ToErrorResponse(err).Code; code != minio.BucketAlreadyOwnedByYou {
				t.Errorf("creating the emptied bucket again: %v", err)
			}
		})
	}
}

func TestS3IsQuietAndKeepsConnections(t *testing.T) {
	dir := t.TempDir()
	check(t, os.Mkdir(filepath.Join(dir, sidecarFolder), 0o755))
	reader, writer, err := os.Pipe()
	check(t, err)
	defer reader.Close()
	stdout := os.Stdout
	os.Stdout = writer
	defer func() { os.Stdout = stdout }()

	server, _ := startS3WithClient(t, S3Config{Dir: dir, AccessKey: "user", SecretKey: "password"})
	reply, err := http.Get(server.Endpoint() + healthPath)
	check(t, err)
	reply.Body.Close()
	if reply.Close {
		t.Error("the server closes the connection after a request")
	}
	check(t, server.Close())
	writer.Close()
	if printed, _ := io.ReadAll(reader); len(printed) > 0 {
		t.Errorf("the server printed %q", printed)
	}
}

func TestIndexOfTheLargestUploadIsNoError(t *testing.T) {
	bucket := t.TempDir()
	check(t, os.WriteFile(filepath.Join(bucket, "object"), nil, 0o644))
	metadata, err := openMetadata(filepath.Join(t.TempDir(), sidecarFolder), []string{bucket})
	check(t, err)
	upload := backend.MpUploadMetadata{UploadID: "upload"}
	for part := range int64(maxParts) {
		upload.Parts = append(upload.Parts, (part+1)<<24)
	}
	index, err := backend.MarshalMpUploadMetadata(upload, false)
	check(t, err)
	if err := metadata.StoreAttribute(nil, bucket, "object", partIndex, index); err != nil {
		t.Fatalf("storing an index of %d bytes: %v", len(index), err)
	}
}
