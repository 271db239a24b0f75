package system

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"chunkline/coordinator/api"
	"chunkline/deploy/testing/rig"
)

func TestEncryptedFilesLeaveNothingReadableInKafka(t *testing.T) {
	p := start(t, rig.Config{})
	site, ours, theirs := p.keygen("sign", "site"), p.keygen("encrypt", "ours"), p.keygen("encrypt", "theirs")
	p.addWorker("--trust", p.trust("site"), "--decrypt-key", ours+".key")
	flags := []string{"--prefix", "site", "--sign-key", site + ".key", "--encrypt-to", theirs + ".pub", "--encrypt-to", ours + ".pub", "--wait"}
	const secret = "the patient's name"
	dir, text := t.TempDir(), bytes.Repeat([]byte(secret+" is in every line\n"), 300_000)
	secrets := []string{secret}
	arrives := func(path string, data []byte) {
		f := p.arrivesAt(path, data)
		secrets = append(secrets, f.CRC64, f.SHA256)
	}
	send := func() {
		writeFile(t, dir, "text", text)
		p.run(0, "send", slices.Concat(flags, []string{"--sha256", "--delta", "--state-dir", filepath.Join(p.Dir, "sender"), dir + "/text"})...)
		arrives("site/text", text)
	}
	send()
	first, size := p.everything(p.Topic), 0
	for _, r := range first {
		size += len(r.Value)
	}
	if size > len(text)/20 {
		t.Errorf("%d bytes of text take %d in Kafka", len(text), size)
	}

	p.remove(small("site/text"))
	p.run(0, "replay", "site/text")
	p.await("the replay", func() error {
		_, err := p.Read(p.ctx, "site/text")
		return err
	})
	arrives("site/text", text)

	text = append(text, secret...)
	send()
	if added := len(p.everything(p.Topic)) - len(first); added > len(first)/2 {
		t.Errorf("a delta took %d records, and the whole file %d", added, len(first))
	}
	p.run(0, "send", slices.Concat(flags, []string{"--sha256", "--name", "stream", "--exec", "echo \"" + secret + "\""})...)
	arrives("site/stream", []byte(secret+"\n"))
	p.run(0, "verify", "site/text")
	p.quiet()
	p.keepsSecret(secrets...)
}

func TestAMissingKeyLosesNothing(t *testing.T) {
	r := newReceiver(t, rig.Config{Directory: true})
	old, current := r.keygen("encrypt", "old"), r.keygen("encrypt", "current")
	r.start("--decrypt-key", old+".key")
	dir, data := t.TempDir(), random(11<<20)
	writeFile(t, dir, "large", data)
	mentions(t, r.run(1, "send", "--wait", "--encrypt-to", current+".pub", dir).Stderr, "no decryption key fits")
	r.caughtUp()
	r.awaitWarning("for want of a key", true)
	mentions(t, r.run(1, "dead-letters", "retry").Stdout, "0 records accepted", "large")

	r.stop()
	r.start("--decrypt-key", old+".key", "--decrypt-key", current+".key")
	mentions(t, r.run(0, "dead-letters", "retry").Stdout, "0 refused again, 0 gone")
	_, err := r.AwaitState(r.ctx, "large", api.Published)
	must(t, err)
	fileHolds(t, r.Directory, "large", data)
	r.awaitWarning("for want of a key", false)

	must(t, os.Rename(filepath.Join(dir, "large"), filepath.Join(dir, "rotated")))
	r.run(0, "send", "--wait", "--encrypt-to", old+".pub", dir)
	fileHolds(t, r.Directory, "rotated", data)
	mentions(t, r.run(2, "worker", "--decrypt-key", old+".pub").Stderr, "--decrypt-key", "public")
}

func TestStatusWarnsBeforeKafkaDeletesWhatLacksAKey(t *testing.T) {
	p := start(t, rig.Config{})
	// Without the policy delete, the records stay however slow the test is.
	altered, err := p.Admin.AlterTopicConfigs(p.ctx, []kadm.AlterConfig{{Name: "retention.ms", Value: new("2000")}, {Name: "cleanup.policy", Value: new("compact")}}, p.Topic)
	must(t, err)
	must(t, altered[0].Err)
	dir := t.TempDir()
	writeFile(t, dir, "file", []byte("content"))
	p.run(0, "send", "--encrypt-to", p.keygen("encrypt", "lost")+".pub", dir)
	p.addWorker()
	p.awaitWarning("Kafka will soon delete records", true)
}
