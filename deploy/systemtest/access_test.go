package systemtest

import (
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"log/slog"
	"os"
	"strings"
	"testing"

	"chunkline/coordinator/api"
	"chunkline/deploy/rig"
)

func tlsFlags(files api.TLSFiles) []string {
	return []string{"--tls-cert", files.Cert, "--tls-key", files.Key, "--tls-ca", files.CA}
}

func TestCoordinatorsWithTLSAndTokens(t *testing.T) {
	p := start(t, rig.Config{Coordinators: 3})
	issuer, err := rig.NewIssuer(p.Dir)
	must(t, err)
	node, err := issuer.Issue("node", "first")
	must(t, err)
	client, err := issuer.Issue("client", "worker", x509.ExtKeyUsageClientAuth)
	must(t, err)
	token, readToken, wrong := rand.Text(), rand.Text(), rand.Text()
	writeFile(t, p.Dir, "token", []byte(token+"\n"))
	writeFile(t, p.Dir, "read-token", []byte(readToken+"\n"))
	for _, c := range p.Coordinators {
		c.AddFlags(append(tlsFlags(node), "--token-file", "token", "--read-token-file", "read-token", "--log-level", "debug")...)
		must(t, c.Restart())
	}
	trust, err := api.LoadTLS(api.TLSFiles{CA: issuer.CA}, slog.Default())
	must(t, err)
	plain := p.Coordinators[0].URL
	must(t, p.Reconnect(api.Credentials{Token: readToken, TLS: trust}))
	p.status()

	ca := "--tls-ca=" + issuer.CA
	mentions(t, p.run(1, "status").Stderr, "--tls-ca")
	mentions(t, p.run(1, "status", ca).Stderr, "a token is needed")
	mentions(t, p.run(1, "status", "--coordinators", plain).Stderr, "https://")
	mentions(t, p.run(1, "replay", "--all", ca, "--token", readToken).Stderr, "can only read")
	mentions(t, p.run(1, "worker", ca, "--token", wrong).Stderr, "the token is not this cluster's")
	mentions(t, p.run(1, "worker", ca, "--token", readToken).Stderr, "can only read")

	p.addWorker(ca, "--token-file", "token")
	p.addWorker(tlsFlags(client)...)
	must(t, p.AwaitWorkers(p.ctx, 2))
	p.deliver(small("a"), small("b"), small("c"))

	_, err = issuer.Issue("node", "second")
	must(t, err)
	for _, c := range p.Coordinators {
		conn, err := trust.Dial(p.ctx, "tcp", strings.TrimPrefix(c.URL, "https://"))
		must(t, err)
		if got := conn.(*tls.Conn).ConnectionState().PeerCertificates[0].Subject.CommonName; got != "second" {
			t.Errorf("%s serves the %s certificate", c.ID, got)
		}
		conn.Close()
	}
	p.run(0, "cluster", append([]string{"transfer-leader"}, tlsFlags(client)...)...)
	p.deliver(small("d"))

	outputs, err := os.ReadDir(p.Dir)
	must(t, err)
	for _, output := range outputs {
		if name := output.Name(); strings.HasSuffix(name, ".log") || strings.HasSuffix(name, ".out") {
			text, err := os.ReadFile(p.Dir + "/" + name)
			must(t, err)
			for _, secret := range []string{token, readToken, wrong} {
				if strings.Contains(string(text), secret) {
					t.Errorf("%s holds a token", name)
				}
			}
		}
	}
}
