package main

import (
	"bytes"
	"os"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"chunkline/source/chunk"
	"chunkline/source/envelope"
)

func TestSendSignsAndEncryptsToEachKey(t *testing.T) {
	kafka := sandbox(t)
	generateKeys(t, "sign", "site")
	generateKeys(t, "encrypt", "old")
	generateKeys(t, "encrypt", "new")
	writeFile(t, "settings.yaml", "encrypt-to: [old.pub, new.pub]\n")
	client, err := kgo.NewClient(kgo.SeedBrokers(kafka.ListenAddrs()...))
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	for _, recipients := range [][]string{{"--encrypt-to", "old.pub", "--encrypt-to", "new.pub"}, {"--config", "settings.yaml"}} {
		if status, _, stderr := invoke(t, append([]string{"send", "in/a.txt", "--sign-key", "site.key", "--audience", "prod"}, recipients...)...); status != exitDone {
			t.Fatalf("status %d: %s", status, stderr)
		}
		client.AddConsumeTopics("chunkline")
		r := client.PollRecords(t.Context(), 1).Records()[0]
		var headers []chunk.Header
		for _, h := range r.Headers {
			headers = append(headers, chunk.Header(h))
		}
		public, _ := envelope.ReadVerifyingKey("site.pub")
		if got, err := envelope.Verify(headers, r.Value); err != nil || !got.Key.Equal(public) || got.Audience != "prod" {
			t.Errorf("the signature is %+v, %v", got, err)
		}
		for _, name := range []string{"old.key", "new.key"} {
			key, err := envelope.ReadDecryptionKey(name)
			if err != nil {
				t.Fatal(err)
			}
			if _, got, err := envelope.NewDecrypter(key).Decrypt(headers, bytes.Clone(r.Value)); err != nil || string(got) != "hello" || !envelope.Encrypted(headers) {
				t.Errorf("%s gives %q, %v", name, got, err)
			}
		}
	}
}

func TestSendersRefuseWrongKeysAtTheStart(t *testing.T) {
	kafka := sandbox(t)
	generateKeys(t, "sign", "site")
	generateKeys(t, "encrypt", "hq")
	for flag, want := range map[string]string{
		"--sign-key=site.pub":   "site.pub holds an Ed25519 public key",
		"--sign-key=hq.key":     "hq.key holds an X25519 private key",
		"--encrypt-to=hq.key":   "hq.key holds an X25519 private key",
		"--encrypt-to=site.pub": "site.pub holds an Ed25519 public key",
		"--encrypt-to=missing":  "missing",
		"--encrypt-to=":         "is empty",
		"--sign-key=":           "is empty",
		"--audience=prod":       "needs --sign-key",
	} {
		name, _, _ := strings.Cut(flag, "=")
		for _, command := range []string{"send", "watch"} {
			if status, _, stderr := invoke(t, command, "in", flag, "--dry-run"); status != exitUsage || !strings.Contains(stderr, name+": ") || !strings.Contains(stderr, want) {
				t.Errorf("%s %s: status %d, %q", command, flag, status, stderr)
			}
		}
	}
	if len(kafka.PartitionInfos("chunkline")) > 0 {
		t.Error("the topic was created")
	}
}

func TestAnEmptySettingTurnsNoProtectionOff(t *testing.T) {
	for flag, command := range map[string]string{"sign-key": "send", "encrypt-to": "watch", "trust": "receive"} {
		t.Run(flag, func(t *testing.T) {
			sandbox(t)
			refused := func(origin string, args ...string) {
				t.Helper()
				status, _, stderr := invoke(t, append([]string{command, "in"}, args...)...)
				if status != exitUsage || !strings.Contains(stderr, flag+": is empty") || !strings.Contains(stderr, origin) {
					t.Errorf("from %s: status %d, %q", origin, status, stderr)
				}
			}
			refused("--"+flag, "--"+flag+"=")
			if err := os.WriteFile("empty.yaml", []byte(flag+":\n"), 0o600); err != nil {
				t.Fatal(err)
			}
			refused("empty.yaml:1", "--config", "empty.yaml")
			variable := "CHUNKLINE_" + strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))
			t.Setenv(variable, "")
			refused(variable)
		})
	}
}
