package services

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"time"
)

// krb5Config takes the realm and the KDC's address. It turns every use of DNS off.
const krb5Config = `[libdefaults]
default_realm = %[1]s
dns_lookup_kdc = false
dns_lookup_realm = false
dns_uri_lookup = false
dns_canonicalize_hostname = false
rdns = false

[realms]
%[1]s = {
  kdc = %[2]s
}
`

// kdcConfig takes the realm, the KDC's address and its directory.
const kdcConfig = `[kdcdefaults]
kdc_listen = %[2]s
kdc_tcp_listen = %[2]s

[realms]
%[1]s = {
  database_name = %[3]s/principals
  key_stash_file = %[3]s/stash
  max_renewable_life = 1d
  default_principal_flags = +preauth
}

[logging]
default = STDERR
`

// KDC is MIT Kerberos's, with one realm. Its methods are not safe for concurrent use.
type KDC struct {
	Realm  string
	Config string // a krb5.conf for its clients

	programs, dir, addr string
	process             *Process
}

// StartKDC starts a KDC in a directory that is new.
func StartKDC(ctx context.Context, dir, realm string) (k *KDC, err error) {
	if runtime.GOOS != "linux" {
		return nil, fmt.Errorf("the KDC needs Linux's further addresses on loopback: %w", errors.ErrUnsupported)
	}
	k = &KDC{Realm: realm}
	if k.programs, err = installed("krb5"); err != nil {
		return nil, err
	}
	if k.dir, err = makeDir(dir); err != nil {
		return nil, err
	}
	port, err := FreePort()
	if err != nil {
		return nil, err
	}
	k.addr, k.Config = fmt.Sprint("127.0.0.2:", port), filepath.Join(k.dir, "krb5.conf") // FreePort holds the UDP port of 127.0.0.1
	if err := errors.Join(
		os.WriteFile(k.Config, fmt.Appendf(nil, krb5Config, realm, k.addr), 0o644),
		os.WriteFile(filepath.Join(k.dir, "kdc.conf"), fmt.Appendf(nil, kdcConfig, realm, k.addr, k.dir), 0o644),
	); err != nil {
		return nil, err
	}
	if err := k.run("sbin/kdb5_util", "create", "-s", "-P", rand.Text()); err != nil {
		return nil, err
	}
	return k, k.Start(ctx)
}

// Start brings the KDC back after Kill.
func (k *KDC) Start(ctx context.Context) (err error) {
	k.process, err = launch(ctx, k.command("sbin/krb5kdc", "-n"), func(ctx context.Context) error {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", k.addr)
		if err == nil {
			conn.Close()
		}
		return err
	})
	return err
}

// Kill ends the KDC.
func (k *KDC) Kill() { k.process.Kill() }

func (k *KDC) command(program string, args ...string) *exec.Cmd {
	cmd := serverCommand(k.dir, filepath.Join(k.programs, program), args...)
	cmd.Env = append(cmd.Env, "KRB5_CONFIG="+k.Config, "KRB5_KDC_PROFILE="+filepath.Join(k.dir, "kdc.conf"), "KRB5RCACHEDIR="+k.dir)
	return cmd
}

func (k *KDC) run(program string, args ...string) error {
	if output, err := k.command(program, args...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", program, err, output)
	}
	return nil
}

// Admin runs one command of kadmin.
func (k *KDC) Admin(args ...string) error { return k.run("sbin/kadmin.local", args...) }

// AddPrincipal makes a principal whose tickets last for life at most, and returns its keytab.
func (k *KDC) AddPrincipal(name string, life time.Duration) (keytab string, err error) {
	keytab = filepath.Join(k.dir, strings.ReplaceAll(name, "/", "_")+".keytab")
	if err := k.Admin("addprinc", "-randkey", "-maxlife", fmt.Sprintf("%.0fs", life.Seconds()), name); err != nil {
		return "", err
	}
	return keytab, k.Admin("ktadd", "-k", keytab, name)
}

// Kinit logs a principal in with its keytab, and writes the ticket to a cache.
func (k *KDC) Kinit(name, keytab, cache string, flags ...string) error {
	return k.run("bin/kinit", append(flags, "-k", "-t", keytab, "-c", cache, name)...)
}

// Issued returns how many tickets a principal of this realm has had for a service, such as "kafka" or "krbtgt".
func (k *KDC) Issued(name, service string) (n int) {
	log, _ := os.ReadFile(filepath.Join(k.dir, logName)) // without a log there were none
	for line := range strings.Lines(string(log)) {
		if strings.Contains(line, " ISSUE: ") && strings.Contains(line, fmt.Sprintf(" %s@%s for %s/", name, k.Realm, service)) {
			n++
		}
	}
	return n
}

// kerberizedConfig takes the broker's keytab and its realm. Clients must log in again every three seconds.
const kerberizedConfig = `
listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,KERBEROS:SASL_PLAINTEXT
sasl.enabled.mechanisms=GSSAPI
sasl.kerberos.service.name=kafka
listener.name.kerberos.gssapi.sasl.jaas.config=com.sun.security.auth.module.Krb5LoginModule required useKeyTab=true storeKey=true keyTab=%q principal="kafka/127.0.0.1@%s";
listener.name.kerberos.gssapi.connections.max.reauth.ms=3000
`

// StartKerberizedKafka starts an Apache Kafka node, and also returns the address of a listener that takes the
// tickets of kdc.
func StartKerberizedKafka(ctx context.Context, dir string, kdc *KDC) (k *Kafka, listener string, err error) {
	keytab, err := kdc.AddPrincipal("kafka/127.0.0.1", 10*time.Hour)
	if err != nil {
		return nil, "", err
	}
	if listener, err = FreeAddr(); err != nil {
		return nil, "", err
	}
	k, err = startApache(ctx, dir, ",KERBEROS://"+listener, fmt.Sprintf(kerberizedConfig, keytab, kdc.Realm), quickStart, "-Djava.security.krb5.conf="+kdc.Config)
	return k, listener, err
}
