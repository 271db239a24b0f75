package main

import (
	"crypto/tls"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"
	"golang.org/x/text/encoding/unicode"

	"chunkline/source/userfile"
	"chunkline/worker"
)

// fileFlags names a file for each flag of a worker that takes one, but for --command-config.
var fileFlags = map[string]string{
	"config": "c.yaml", "sasl-password-file": "password", "token-file": "password", "webhook-secret-file": "password",
	"kafka-tls-ca": "ca.pem", "kafka-tls-cert": "client.pem", "kafka-tls-key": "client.key", "s3-ca": "ca.pem",
	"tls-ca": "ca.pem", "tls-cert": "client.pem", "tls-key": "client.key", "trust": "trust.yaml", "decrypt-key": "prod.key",
}

// writeUserFiles writes the files of fileFlags and more, and starts a broker that wants them.
func writeUserFiles(t *testing.T) (names []string) {
	workerSandbox(t)
	t.Setenv("CHUNKLINE_COORDINATORS", strings.Replace(os.Getenv("CHUNKLINE_COORDINATORS"), "http:", "https:", 1))
	ca, server := privateCA(t)
	server.ClientAuth = tls.RequireAndVerifyClientCert
	useBroker(t, kfake.TLS(server), kfake.EnableSASL(), kfake.Superuser("PLAIN", "edge", hush))
	client, err := ca.Issue("client")
	noError(t, err)
	for _, args := range [][]string{{"keygen", "sign", "site"}, {"keygen", "encrypt", "prod"}} {
		if status, _, stderr := invoke(t, args...); status != exitDone {
			t.Fatal(stderr)
		}
	}
	files := map[string]string{
		"ca.pem": readFile(t, ca.CertFile), "client.pem": readFile(t, client.CertFile), "client.key": readFile(t, client.KeyFile),
		"both.pem": readFile(t, client.KeyFile) + readFile(t, client.CertFile),
		"password": hush + "\n", "c.yaml": "sasl-mechanism: PLAIN\nsasl-user: edge\n",
		"trust.yaml":        "senders:\n  - {name: site, key: site.pub, prefixes: [/]}\n",
		"client.properties": "security.protocol=SSL\nssl.truststore.type=PEM\nssl.truststore.location=ca.pem\nssl.keystore.type=PEM\nssl.keystore.location=both.pem\n",
	}
	for name, text := range files {
		writeFile(t, name, text)
		names = append(names, name)
	}
	return append(names, "site.key", "site.pub", "prod.key", "prod.pub")
}

func readFile(t *testing.T, name string) string {
	data, err := os.ReadFile(name)
	noError(t, err)
	return string(data)
}

func workerWithFiles(replaced, by string) []string {
	args := []string{"worker", "--on-published-webhook=http://127.0.0.1:1"}
	for flag, name := range fileFlags {
		if flag == replaced {
			name = by
		}
		args = append(args, fmt.Sprintf("--%s=%s", flag, name))
	}
	return args
}

func TestEveryFileMayBeSavedAsOnWindows(t *testing.T) {
	for kind, save := range map[string]func(string) (string, error){
		"UTF-8 with a mark": unicode.UTF8BOM.NewEncoder().String,
		"UTF-16":            unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String,
	} {
		t.Run(kind, func(t *testing.T) {
			for _, name := range writeUserFiles(t) {
				text, err := save(strings.ReplaceAll(readFile(t, name), "\n", "\r\n"))
				noError(t, err)
				writeFile(t, name, text)
			}
			login := []string{"--config=c.yaml", "--sasl-password-file=password"}
			wantSent(t, append(login, "--command-config=client.properties", "--sign-key=site.key", "--encrypt-to=prod.pub")...)
			wantSent(t, append(login, "--kafka-tls-ca=ca.pem", "--kafka-tls-cert=client.pem", "--kafka-tls-key=client.key", "--state-dir", t.TempDir())...)

			root, _ := parseKafkaFlags(t, workerWithFiles("", "")...)
			log := slog.New(slog.DiscardHandler)
			client, err := root.Worker.ProvideClient(log)
			noError(t, err)
			defer client.Close()
			cfg, err := root.Worker.config(root.Worker.Dest, client, log)
			noError(t, err)
			if _, err := worker.New(cfg); err != nil || cfg.Executors.WebhookSecret != hush {
				t.Errorf("got the secret %q, %v", cfg.Executors.WebhookSecret, err)
			}
		})
	}
}

func TestEveryFileHasTheSizeLimit(t *testing.T) {
	writeUserFiles(t)
	writeFile(t, "huge", "")
	noError(t, os.Truncate("huge", 2*userfile.MaxSize))
	const want = "huge is larger than 4 MiB"
	for flag := range fileFlags {
		wantOneLine(t, exitUsage, want, workerWithFiles(flag, "huge")...)
	}
	writeFile(t, "stores.properties", "security.protocol=SSL\nssl.keystore.location=huge\n")
	for _, flag := range []string{"--command-config=huge", "--command-config=stores.properties", "--sign-key=huge", "--encrypt-to=huge"} {
		wantOneLine(t, exitUsage, want, "send", "in", flag)
	}
}

func TestBrokerWithItsNameOnlyInTheCN(t *testing.T) {
	sandbox(t)
	ca, server := privateCA(t)
	legacy, err := ca.IssueWithoutSAN("127.0.0.1")
	noError(t, err)
	server.Certificates[0] = legacy.Certificate
	useBroker(t, kfake.TLS(server))
	const off = "ssl.endpoint.identification.algorithm="
	for _, want := range []string{"needs a subject alternative name", off} {
		wantOneLine(t, exitFailed, want, "send", "in", "--kafka-tls-ca", ca.CertFile)
	}
	writeFile(t, "client.properties", "security.protocol=SSL\n"+off)
	wantSent(t, "--kafka-tls-ca", ca.CertFile, "--command-config=client.properties")
}
