package services

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"chunkline/deploy/testing/services/embedded"
)

// S3 is a store to test against.
type S3 struct {
	Endpoint  string // a URL; buckets are addressed by path
	AccessKey string
	SecretKey string
	Region    string

	process  *Process   // nil for a server named in the environment
	backends []*Process // daemons that the server needs
	sockets  []string   // files that the server makes outside its directory
}

func externalS3(endpoint string) (*S3, error) {
	s := &S3{
		Endpoint:  endpoint,
		AccessKey: os.Getenv("AWS_ACCESS_KEY_ID"),
		SecretKey: os.Getenv("AWS_SECRET_ACCESS_KEY"),
		Region:    cmp.Or(os.Getenv("AWS_REGION"), embedded.Region),
	}
	if s.AccessKey == "" || s.SecretKey == "" {
		return nil, fmt.Errorf("%s needs AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY", EnvS3Endpoint)
	}
	if _, err := s.Client(); err != nil {
		return nil, fmt.Errorf("%s: %w", EnvS3Endpoint, err)
	}
	return s, nil
}

// s3Launch is what a kind of server needs to know to build its command.
type s3Launch struct {
	dir                  string
	port                 int
	accessKey, secretKey string
}

func startS3(ctx context.Context, name, dir string, command func(s3Launch) (*exec.Cmd, error)) (s *S3, err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("start %s: %w", name, err)
		}
	}()
	l := s3Launch{accessKey: "chunkline", secretKey: rand.Text()}
	if l.dir, err = makeDir(dir); err != nil {
		return nil, err
	}
	if l.port, err = FreePort(); err != nil {
		return nil, err
	}
	cmd, err := command(l)
	if err != nil {
		return nil, err
	}
	s = &S3{Endpoint: "http://" + loopback(l.port), AccessKey: l.accessKey, SecretKey: l.secretKey, Region: embedded.Region}
	if s.process, err = launch(ctx, cmd, s.probe); err != nil {
		return nil, err
	}
	return s, nil
}

// probe stores an object, since a server can answer requests well before it can take data.
func (s *S3) probe(ctx context.Context) error {
	const bucket, key, content = "readiness-probe", "probe", "ready"
	client, err := s.Client()
	if err != nil {
		return err
	}
	if err := s.CreateBucket(ctx, bucket); err != nil {
		return err
	}
	if _, err := client.PutObject(ctx, bucket, key, strings.NewReader(content), int64(len(content)), minio.PutObjectOptions{}); err != nil {
		return err
	}
	if err := client.RemoveObject(ctx, bucket, key, minio.RemoveObjectOptions{}); err != nil {
		return err
	}
	return client.RemoveBucket(ctx, bucket)
}

// Stop kills the server and waits for it. It leaves alone one that was named in the environment.
func (s *S3) Stop() {
	if s.process != nil {
		s.process.Kill()
	}
	for _, backend := range s.backends {
		backend.Kill()
	}
	for _, socket := range s.sockets {
		_ = os.Remove(socket) // gone already if this is the second Stop
	}
}

// Process is the server's, or nil for one that was named in the environment.
func (s *S3) Process() *Process { return s.process }

// Via is the same store behind another endpoint, such as a proxy. Stopping it does nothing.
func (s *S3) Via(endpoint string) *S3 {
	return &S3{Endpoint: endpoint, AccessKey: s.AccessKey, SecretKey: s.SecretKey, Region: s.Region}
}

// Client gives a client that tries each request once and keeps no connection open.
func (s *S3) Client() (*minio.Client, error) {
	endpoint, err := url.Parse(s.Endpoint)
	if err != nil || endpoint.Host == "" || (endpoint.Scheme != "http" && endpoint.Scheme != "https") {
		return nil, fmt.Errorf("endpoint %q is not an http or https URL", s.Endpoint)
	}
	return minio.New(endpoint.Host, &minio.Options{
		Creds:        credentials.NewStaticV4(s.AccessKey, s.SecretKey, ""),
		Secure:       endpoint.Scheme == "https",
		Region:       s.Region,
		BucketLookup: minio.BucketLookupPath,
		MaxRetries:   1,
		Transport:    &http.Transport{DisableKeepAlives: true, DisableCompression: true},
	})
}

// CreateBucket makes a bucket unless it is there already.
func (s *S3) CreateBucket(ctx context.Context, name string) error {
	client, err := s.Client()
	if err != nil {
		return err
	}
	exists, err := client.BucketExists(ctx, name)
	if err == nil && !exists {
		err = client.MakeBucket(ctx, name, minio.MakeBucketOptions{Region: s.Region})
	}
	if err != nil {
		return fmt.Errorf("create bucket %s: %w", name, err)
	}
	return nil
}

// Env holds the NAME=value settings that point chunkline at the store, and keep it from asking a
// cloud's metadata service for credentials.
func (s *S3) Env() []string {
	return []string{
		"CHUNKLINE_S3_ENDPOINT=" + s.Endpoint,
		"AWS_ACCESS_KEY_ID=" + s.AccessKey,
		"AWS_SECRET_ACCESS_KEY=" + s.SecretKey,
		"AWS_REGION=" + s.Region,
		"AWS_EC2_METADATA_DISABLED=true",
	}
}

// output runs a server's administrative command to its end.
func output(cmd *exec.Cmd) (string, error) {
	var stderr strings.Builder
	cmd.Stderr = &stderr
	text, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w: %s", filepath.Base(cmd.Path), err, stderr.String())
	}
	return string(text), nil
}

// StartMinIO starts MinIO on a single drive.
func StartMinIO(ctx context.Context, dir string) (*S3, error) {
	return startS3(ctx, "MinIO", dir, func(l s3Launch) (*exec.Cmd, error) {
		program, err := installed("minio/bin/minio")
		if err != nil {
			return nil, err
		}
		cmd := serverCommand(l.dir, program, "server", "--address", loopback(l.port), "data")
		cmd.Env = append(cmd.Env,
			"MINIO_ROOT_USER="+l.accessKey,
			"MINIO_ROOT_PASSWORD="+l.secretKey,
			"MINIO_BROWSER=off",
			"MINIO_UPDATE=off",
			"MINIO_PROMETHEUS_AUTH_TYPE=public", // the benchmark reads its counters
			"MINIO_CALLHOME_ENABLE=off",
		)
		return cmd, nil
	})
}
