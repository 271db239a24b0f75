package main

import (
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"

	"chunkline/deploy/testing/services"
)

// hush is valid as a password, a secret key, and the base64 of a webhook's key.
const hush = "hunter2hunter2AA"

func wantNoSecret(t *testing.T, wantStatus int, args ...string) {
	t.Helper()
	status, stdout, stderr := invoke(t, append(args, "--log-level=debug")...)
	if status != wantStatus || stdout+stderr == "" || strings.Contains(stdout+stderr, "unter2") {
		t.Errorf("%q: want status %d and no secret, got %d:\n%s%s", args, wantStatus, status, stdout, stderr)
	}
}

// workerSandbox gives a worker all that it needs but a store.
func workerSandbox(t *testing.T) {
	sandbox(t)
	unused, err := services.FreeAddr()
	noError(t, err)
	t.Setenv("CHUNKLINE_COORDINATORS", "http://"+unused)
	t.Setenv("CHUNKLINE_S3_ENDPOINT", "http://"+unused)
	t.Setenv("CHUNKLINE_DEST", "s3://files")
	t.Setenv("AWS_ACCESS_KEY_ID", "key")
	t.Setenv("AWS_SECRET_ACCESS_KEY", hush)
}

func TestSecretsStayOutOfHelpLogsAndErrors(t *testing.T) {
	workerSandbox(t)
	useBroker(t, kfake.EnableSASL(), kfake.Superuser("PLAIN", "edge", hush))
	t.Setenv("CHUNKLINE_SASL_MECHANISM", "PLAIN")
	t.Setenv("CHUNKLINE_SASL_USER", "edge")
	t.Setenv("CHUNKLINE_SASL_PASSWORD", hush)
	t.Setenv("CHUNKLINE_WEBHOOK_SECRET", hush)
	t.Setenv("CHUNKLINE_ON_PUBLISHED_WEBHOOK", refusingStore(t, "SignatureDoesNotMatch").URL)
	t.Setenv("CHUNKLINE_S3_ENDPOINT", refusingStore(t, "SignatureDoesNotMatch").URL)
	for _, command := range []string{"send", "watch", "worker", "doctor"} {
		wantNoSecret(t, exitDone, command, "--help", "--sasl-password="+hush)
	}
	wantNoSecret(t, exitDone, "send", "in")
	wantNoSecret(t, exitFailed, "send", "in", "--sasl-password", hush+"x")
	wantNoSecret(t, exitFailed, "worker")
	wantNoSecret(t, exitFailed, "doctor")
	wantNoSecret(t, exitFailed, "doctor", "--json")

	for _, flags := range []string{
		"--sasl-password -SECRET", "--sasl-password --SECRET", "--sasl-password half SECRET", "--webhook-secret= SECRET", "--sasl-pasword=SECRET",
		"--sasl-mechanism=SECRET", "--webhook-secret=SECRET!", "--brokers=SASL_SSL://edge:SECRET@kafka:9092",
		"--dest=s3://key:SECRET/x@files", "--s3-endpoint=http://key:SECRET@store",
	} {
		wantNoSecret(t, exitUsage, strings.Fields("worker "+strings.ReplaceAll(flags, "SECRET", hush))...)
	}
	t.Setenv("CHUNKLINE_WEBHOOK_SECRET", hush+"\n\xff"+hush)
	wantNoSecret(t, exitUsage, "worker")
}

func TestMalformedFilesDoNotShowTheirSecrets(t *testing.T) {
	workerSandbox(t)
	for _, config := range []string{
		"KEY: *SECRET", "KEY: 'SECRET", `KEY: "\qSECRET"`, "KEY: @SECRET", "KEY: {SECRET}", "KEY: [SECRET, SECRET]", "KEY: a: SECRET",
		"KEY:SECRET", "KEY=SECRET", "{KEY:SECRET}", "KEY SECRET: x", "KEY:\nSECRET:", "KEY: SECRET\nKEY: SECRET", "KEY: !x!SECRET",
		"KEY: SECRET\n\ttopic: a", "KEYs: SECRET", "SECRET", "KEY: SECRET\x00",
	} {
		for _, key := range []string{"sasl-password", "webhook-secret"} {
			writeFile(t, "c.yaml", strings.NewReplacer("KEY", key, "SECRET", hush).Replace(config))
			wantNoSecret(t, exitUsage, "worker", "--config=c.yaml")
		}
	}

	t.Setenv("AWS_ACCESS_KEY_ID", "")
	wantNoSecret(t, exitFailed, "worker")
	t.Setenv("AWS_SECRET_ACCESS_KEY", "")
	t.Setenv("AWS_SHARED_CREDENTIALS_FILE", "keys")
	for _, keys := range []string{"[default]\naws_secret_access_key SECRET", "[default SECRET", "[default]\naws_secret_access_key=SECRET", "[default]\na=`SECRET", "\"SECRET"} {
		writeFile(t, "keys", strings.ReplaceAll(keys, "SECRET", hush))
		wantNoSecret(t, exitFailed, "worker")
		wantNoSecret(t, exitUsage, "worker", "--kafka-tls-cert=keys", "--kafka-tls-key=keys")
	}
}
