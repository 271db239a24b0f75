package system

import (
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"chunkline/coordinator/api"
	"chunkline/deploy/testing/rig"
	"chunkline/deploy/testing/services"
)

func certificateFlags(ca, own *services.Certificate) []string {
	return []string{"--tls-cert", own.CertFile, "--tls-key", own.KeyFile, "--tls-ca", ca.CertFile}
}

func TestCoordinatorsWithTLSAndTokens(t *testing.T) {
	p := start(t, rig.Config{Coordinators: 3})
	issuer, err := services.NewCA(p.Dir)
	must(t, err)
	node, err := issuer.Issue("node")
	must(t, err)
	client, err := issuer.Issue("client", x509.ExtKeyUsageClientAuth)
	must(t, err)
	token, readToken, wrong := rand.Text(), rand.Text(), rand.Text()
	writeFile(t, p.Dir, "token", []byte(token+"\n"))
	writeFile(t, p.Dir, "read-token", []byte(readToken+"\n"))
	for _, c := range p.Coordinators {
		c.AddFlags(append(certificateFlags(issuer, node), "--token-file", "token", "--read-token-file", "read-token", "--log-level", "debug")...)
		must(t, c.Restart())
	}
	trust, err := api.LoadTLS(api.TLSFiles{CA: issuer.CertFile}, slog.Default())
	must(t, err)
	must(t, p.Reconnect(api.Credentials{Token: readToken, TLS: trust}))
	plain := strings.Replace(p.leader().URL, "https:", "http:", 1)

	ca := "--tls-ca=" + issuer.CertFile
	mentions(t, p.run(1, "status").Stderr, "--tls-ca")
	mentions(t, p.run(1, "status", ca).Stderr, "a token is needed")
	mentions(t, p.run(1, "status", "--coordinators", plain).Stderr, "https://")
	mentions(t, p.run(1, "replay", "--all", ca, "--token", readToken).Stderr, "can only read")
	mentions(t, p.run(1, "worker", ca, "--token", wrong).Stderr, "the token is not this cluster's")
	mentions(t, p.run(1, "worker", ca, "--token", readToken).Stderr, "can only read")

	p.addWorker(ca, "--token-file", "token")
	p.addWorker(certificateFlags(issuer, client)...)
	must(t, p.AwaitWorkers(p.ctx, 2))
	p.deliver(small("a"), small("b"), small("c"))

	renewed, err := issuer.Issue("node")
	must(t, err)
	for _, c := range p.Coordinators {
		conn, err := trust.Dial(p.ctx, "tcp", strings.TrimPrefix(c.URL, "https://"))
		must(t, err)
		if got := conn.(*tls.Conn).ConnectionState().PeerCertificates[0]; !got.Equal(renewed.Leaf) {
			t.Errorf("%s does not serve the renewed certificate", c.ID)
		}
		conn.Close()
	}
	p.run(0, "cluster", append([]string{"transfer-leader"}, certificateFlags(issuer, client)...)...)
	p.deliver(small("d"))

	outputs, err := os.ReadDir(p.Dir)
	must(t, err)
	for _, output := range outputs {
		if name := output.Name(); strings.HasSuffix(name, ".log") || strings.HasSuffix(name, ".out") {
			text, err := os.ReadFile(filepath.Join(p.Dir, name))
			must(t, err)
			for _, secret := range []string{token, readToken, wrong} {
				if strings.Contains(string(text), secret) {
					t.Errorf("%s holds a token", name)
				}
			}
		}
	}
}
