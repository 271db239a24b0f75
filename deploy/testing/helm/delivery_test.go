//go:build helm

package helm

import (
	"bytes"
	"crypto/rand"
	"crypto/tls"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/minio/minio-go/v7"
	"github.com/twmb/franz-go/pkg/kfake"

	"chunkline/deploy/testing/services"
	"chunkline/source/envelope"
)

func random(size int) []byte {
	data := make([]byte, size)
	rand.Read(data)
	return data
}

// send returns the content of a new file once that is published.
func (l *localPods) send(name string, flags ...string) []byte {
	l.t.Helper()
	data, path := random(3<<20), filepath.Join(l.Dir, name)
	check(l.t, os.WriteFile(path, data, 0o644))
	l.run(nil, append([]string{"send", path, "--wait"}, flags...)...)
	return data
}

func startBucket(t *testing.T, r release) *services.S3 {
	store, err := services.StartEmbeddedS3(t.Context(), t.TempDir())
	check(t, err)
	t.Cleanup(store.Stop)
	check(t, store.CreateBucket(t.Context(), "delivered"))
	r.createSecret("s3", secretData{"AWS_ACCESS_KEY_ID": []byte(store.AccessKey), "AWS_SECRET_ACCESS_KEY": []byte(store.SecretKey)})
	return store
}

func checkObject(t *testing.T, store *services.S3, key string, want []byte) {
	t.Helper()
	object, err := must(store.Client()).GetObject(t.Context(), "delivered", key, minio.GetObjectOptions{})
	check(t, err)
	defer object.Close()
	if got, err := io.ReadAll(object); err != nil || !bytes.Equal(got, want) {
		t.Errorf("%s has %d bytes that are not the %d that were sent: %v", key, len(got), len(want), err)
	}
}

func TestPodsDeliverToABucketAndOutliveOutages(t *testing.T) {
	t.Parallel()
	r := newRelease(t, "bucket")
	store := startBucket(t, r)
	kafka, err := services.StartEmbeddedKafka(t.Context(), t.TempDir())
	check(t, err)
	t.Cleanup(kafka.Kill)
	values := fmt.Sprintf("{brokers: [%q], dest: 's3://delivered', s3: {endpoint: %q, region: %s, existingSecret: s3}}", kafka.Brokers[0], store.Endpoint, store.Region)
	r.apply(values)

	pods := newLocalPods(r)
	early := slices.Concat(pods.coordinators[:1], pods.workers)
	pods.start(early...)
	pods.awaitReadiness(false, early...)
	pods.start(pods.coordinators[1:]...)
	pods.awaitReadiness(true, pods.all()...)
	checkObject(t, store, "first.bin", pods.send("first.bin", "--brokers", kafka.Brokers[0]))
	pods.run(pods.coordinators[0].env, "status")
	pods.run(pods.workers[0].env, "doctor")
	if _, err := pods.request(pods.coordinators[0], "http", "/healthz", ""); err == nil {
		t.Error("a coordinator answers without TLS")
	}

	for _, p := range pods.coordinators[1:] {
		p.process.Kill()
	}
	pods.awaitReadiness(false, pods.coordinators[0])

	// The coordinators return with what an upgrade has left in the secret, and the others must accept them.
	r.apply(values, "--set=log.level=debug")
	pods.start(pods.coordinators[1:]...)
	pods.awaitReadiness(true, pods.all()...)
	checkObject(t, store, "second.bin", pods.send("second.bin", "--brokers", kafka.Brokers[0]))
}

const securedValues = `
brokers: [%q]
dest: file:///srv/delivered
destClaim: delivered
topics: [scans]
auth: {existingSecret: auth}
tls: {existingSecret: tls}
kafka:
  tls: {caSecret: kafka-tls, clientSecret: kafka-tls}
  sasl: {mechanism: SCRAM-SHA-512, existingSecret: login}
  commandConfigSecret: properties
s3: {caSecret: kafka-tls}
trust: {existingSecret: trust, mode: report}
sign: {existingSecret: signer}
decrypt: {existingSecret: keys, keys: [old.key, new.key]}
worker:
  replicas: 1
  memoryMiB: 100
  extraArgs: [--events-topic=receipts]
  extraEnv: [{name: CHUNKLINE_LINGER, value: 1s}]
`

func tlsSecret(ca, certificate *services.Certificate) secretData {
	return secretData{"ca.crt": must(os.ReadFile(ca.CertFile)), "tls.crt": must(os.ReadFile(certificate.CertFile)), "tls.key": must(os.ReadFile(certificate.KeyFile))}
}

func TestPodsDeliverToADirectoryWithExistingSecrets(t *testing.T) {
	t.Parallel()
	r, dir := newRelease(t, "secured"), t.TempDir()
	ca, kafkaCA := must(services.NewCA(dir)), must(services.NewCA(dir))
	client, password, readToken := must(kafkaCA.Issue("client")), rand.Text(), rand.Text()
	kafka, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.EnableSASL(), kfake.Superuser("SCRAM-SHA-512", "worker", password), kfake.TLS(&tls.Config{
		Certificates: []tls.Certificate{must(kafkaCA.Issue("broker")).Certificate}, ClientCAs: kafkaCA.Pool(), ClientAuth: tls.RequireAndVerifyClientCert,
	}))
	check(t, err)
	t.Cleanup(kafka.Close)
	r.apply(fmt.Sprintf(securedValues, kafka.ListenAddrs()[0]))

	pods := newLocalPods(r)
	key := func(kind, name, half string) []byte {
		pods.run(nil, "keygen", kind, filepath.Join(dir, name))
		return must(os.ReadFile(filepath.Join(dir, name+half)))
	}
	r.createSecret("auth", secretData{"token": []byte(rand.Text() + "\n"), "read-token": []byte(readToken)})
	r.createSecret("tls", tlsSecret(ca, must(ca.Issue("coordinator"))))
	r.createSecret("kafka-tls", tlsSecret(kafkaCA, client))
	r.createSecret("login", secretData{"username": []byte("worker"), "password": []byte(password)})
	r.createSecret("properties", secretData{"client.properties": []byte("client.id=from-properties\n")})
	r.createSecret("keys", secretData{"old.key": key("encrypt", "old", ".key"), "new.key": key("encrypt", "new", ".key")})
	r.createSecret("signer", secretData{"sign.key": key("sign", "cluster", ".key")})
	r.createSecret("trust", secretData{"site.pub": key("sign", "site", ".pub"), "trust.yaml": []byte("senders: [{name: site, key: site.pub, prefixes: [/]}]")})
	pods.start(pods.all()...)
	pods.awaitReadiness(true, pods.all()...)

	sent := pods.send("scan.bin", "--brokers", kafka.ListenAddrs()[0], "--topic=scans", "--events-topic=receipts",
		"--kafka-tls-ca", kafkaCA.CertFile, "--kafka-tls-cert", client.CertFile, "--kafka-tls-key", client.KeyFile,
		"--sasl-mechanism=SCRAM-SHA-512", "--sasl-user=worker", "--sasl-password", password)
	if got, err := os.ReadFile(filepath.Join(pods.claim("delivered"), "scan.bin")); !bytes.Equal(got, sent) {
		t.Errorf("the claim has %d bytes that are not those that were sent: %v", len(got), err)
	}
	coordinator, worker := pods.coordinators[0], pods.workers[0]
	pods.run(coordinator.env, "cluster", "list")
	signer := envelope.KeyID(must(envelope.ReadVerifyingKey(filepath.Join(dir, "cluster.pub"))))
	if listed := pods.run(worker.env, "sites", "--json"); !strings.Contains(listed, signer) {
		t.Errorf("the roster has no entry that is signed by key %s:\n%s", signer, listed)
	}
	if _, err := pods.request(coordinator, "https", "/metrics", readToken); err != nil {
		t.Errorf("with the read token: %v", err)
	}
	if _, err := pods.request(coordinator, "https", "/metrics", ""); err == nil {
		t.Error("a coordinator gives its metrics without a token")
	}
	if metrics, err := pods.request(worker, "http", "/metrics", ""); !strings.Contains(metrics, "chunkline_worker_memory_budget_bytes 1.048576e+08") {
		t.Errorf("the worker's budget is not 100 MiB: %v\n%s", err, metrics)
	}
	if _, err := os.Stat(filepath.Join(pods.mount(worker, "tls"), "tls.key")); err == nil {
		t.Error("the worker has the coordinators' private key")
	}
	for _, name := range []string{"TRUST", "DECRYPT_KEY", "COMMAND_CONFIG", "S3_CA", "LINGER"} {
		if !strings.Contains(strings.Join(worker.env, "\n"), "CHUNKLINE_"+name+"=") {
			t.Errorf("the worker lacks CHUNKLINE_%s", name)
		}
	}
}
