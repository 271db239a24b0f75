package system

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"chunkline/deploy/testing/rig"
	"chunkline/deploy/testing/services"
)

// kerberized is a pipeline on a broker that also has a listener for Kerberos.
type kerberized struct {
	*pipeline
	kdc      *services.KDC
	listener string
}

func (k kerberized) principal(name string, life time.Duration) (keytab string) {
	keytab, err := k.kdc.AddPrincipal(name, life)
	must(k.t, err)
	return keytab
}

func (k kerberized) login(flags ...string) []string {
	return slices.Concat([]string{"--brokers", k.listener, "--sasl-mechanism", "GSSAPI", "--sasl-kerberos-config", k.kdc.Config}, flags)
}

func (k kerberized) sends(path string, size int, flags ...string) {
	k.t.Helper()
	data, dir := random(size), k.t.TempDir()
	writeFile(k.t, dir, path, data)
	k.run(0, "send", append([]string{dir}, flags...)...)
	k.arrivesAt(path, data)
}

func TestKerberos(t *testing.T) {
	needApacheKafka(t)
	t.Parallel()
	kdc, err := services.StartKDC(t.Context(), t.TempDir(), "CHUNKLINE.TEST")
	if errors.Is(err, errors.ErrUnsupported) {
		t.Skip(err)
	}
	must(t, err)
	t.Cleanup(kdc.Kill)
	kafka, listener, err := services.StartKerberizedKafka(t.Context(), t.TempDir(), kdc)
	must(t, err)
	t.Cleanup(kafka.Kill)
	k := kerberized{launch(t, 2*patience, brisk(rig.Config{Services: &services.Set{Kafka: kafka, S3: servers.S3}})), kdc, listener}

	// The worker's tickets expire again and again while it has many connections, which the broker makes log in anew.
	worker := k.addWorker(append(k.login("--sasl-kerberos-keytab", k.principal("worker", 5*time.Second)), manyConnections...)...)
	edge := k.principal("edge", time.Hour)
	k.sends("by flags", 20<<20, append(k.login("--sasl-kerberos-keytab", edge), manyConnections...)...)
	if n := kdc.Issued("edge", "kafka"); n != 1 {
		t.Errorf("the KDC issued %d tickets to a sender with many connections", n)
	}

	dir := t.TempDir()
	writeFile(t, dir, "client.properties", fmt.Appendf(nil, `security.protocol=SASL_PLAINTEXT
sasl.kerberos.service.name=kafka
sasl.jaas.config=com.sun.security.auth.module.Krb5LoginModule required \
    useKeyTab=true storeKey=true keyTab=%q principal="edge@CHUNKLINE.TEST";
`, edge))
	k.sends("by properties", 100, "--wait", "--brokers", listener, "--command-config", filepath.Join(dir, "client.properties"), "--sasl-kerberos-config", kdc.Config)

	k.watcherOutlastsItsTicketCache()

	k.await("the worker's first tickets to expire", func() error {
		if n := min(kdc.Issued("worker", "krbtgt"), kdc.Issued("worker", "kafka")); n < 3 {
			return fmt.Errorf("it has had %d", n)
		}
		return nil
	})
	k.sends("later", 8<<20, k.login("--sasl-kerberos-keytab", edge)...)
	if log := worker.Stderr(); strings.Contains(log, "SASL_AUTHENTICATION_FAILED") || strings.Contains(log, "cannot get a new Kerberos ticket") {
		t.Errorf("the worker was refused a login:\n%s", log)
	}

	mentions(t, k.run(1, "send", dir, "--brokers", listener).Stderr, "--sasl-mechanism GSSAPI")
	mentions(t, k.run(0, "doctor", k.login("--sasl-kerberos-keytab", edge, "--role=sender", "--dest=")...).Stdout, k.Topic)
	must(t, kdc.Admin("cpw", "-randkey", "kafka/127.0.0.1"))
	mentions(t, k.run(1, "send", k.login("--sasl-kerberos-keytab", edge, dir)...).Stderr, "the broker's keytab")
}

func (k kerberized) watcherOutlastsItsTicketCache() {
	// The broker's tickets are short for now, so that the watcher soon needs another.
	must(k.t, k.kdc.Admin("modprinc", "-maxlife", "3s", "kafka/127.0.0.1"))
	keytab, cache, dir := k.principal("person", time.Hour), filepath.Join(k.t.TempDir(), "cache"), k.t.TempDir()
	must(k.t, k.kdc.Kinit("person", keytab, cache))
	flags := k.login("--sasl-kerberos-cache", "FILE:"+cache, dir)
	watcher, err := k.StartSender("watcher", "watch", append(flags, "--min-age", "100ms")...)
	must(k.t, err)
	before, during := random(100), random(3<<20)
	writeFile(k.t, dir, "before", before)
	k.arrivesAt("before", before)

	must(k.t, k.kdc.Kinit("person", keytab, cache+".short", "-l", "3s"))
	must(k.t, os.Rename(cache+".short", cache))
	k.await("the watcher to ask for kinit", func() error {
		if log := watcher.Stderr(); !strings.Contains(log, "expired at") {
			return fmt.Errorf("it has logged\n%s", log)
		}
		return nil
	})
	writeFile(k.t, dir, "during", during)
	mentions(k.t, k.run(1, "send", flags...).Stderr, "run kinit")

	must(k.t, k.kdc.Admin("modprinc", "-maxlife", "1h", "kafka/127.0.0.1"))
	must(k.t, k.kdc.Kinit("person", keytab, cache))
	k.arrivesAt("during", during)
	must(k.t, watcher.Stop(stopLimit))
	k.t.Log(watcher.Stderr())
}
