package coordinator_test

import (
	"crypto/x509"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"os"
	"strings"
	"testing"

	"chunkline/coordinator"
	"chunkline/coordinator/api"
	"chunkline/coordinator/api/wire"
	"chunkline/deploy/testing/services"
)

func loadTLS(t *testing.T, files api.TLSFiles) *api.TLS {
	return must(api.LoadTLS(files, slog.New(slog.DiscardHandler)))(t)
}

func issue(t *testing.T, ca *services.Certificate, name string, uses ...x509.ExtKeyUsage) api.TLSFiles {
	issued := must(ca.Issue(name, uses...))(t)
	return api.TLSFiles{Cert: issued.CertFile, Key: issued.KeyFile, CA: ca.CertFile}
}

// replayAs orders a replay through one node, and returns the status once that is not an outage.
func replayAs(t *testing.T, n *node, credentials api.Credentials) (status int) {
	t.Helper()
	client := must(credentials.NewClient([]string{"https://" + n.listen}))(t)
	defer client.Close()
	await(t, "an answer", func() error {
		_, err := client.Replay(t.Context(), api.ReplayRequest{})
		status = http.StatusOK
		if refusal, ok := errors.AsType[*api.Error](err); ok && refusal.Status < http.StatusInternalServerError {
			status, err = refusal.Status, nil
		}
		return err
	})
	return status
}

func TestClientCertificatesAloneGuardACluster(t *testing.T) {
	t.Parallel()
	ours, theirs := must(services.NewCA(t.TempDir()))(t), must(services.NewCA(t.TempDir()))(t)
	c := startCluster(t, 3)
	for _, n := range c.nodes {
		n.stop()
		n.config.Security.TLS, n.config.Security.ReadToken = loadTLS(t, issue(t, ours, n.config.Node.ID)), "read"
		n.start(t)
	}
	foreign := issue(t, theirs, "client")
	foreign.CA = ours.CertFile
	for _, n := range c.nodes {
		for _, caller := range []struct {
			files api.TLSFiles
			token string
			want  int
		}{
			{issue(t, ours, "client", x509.ExtKeyUsageClientAuth), "", 200},
			{issue(t, ours, "server", x509.ExtKeyUsageServerAuth), "", 401},
			{foreign, "", 401},
			{api.TLSFiles{CA: ours.CertFile}, "", 401},
			{api.TLSFiles{CA: ours.CertFile}, "read", 403},
		} {
			if got := replayAs(t, n, api.Credentials{Token: caller.token, TLS: loadTLS(t, caller.files)}); got != caller.want {
				t.Errorf("%s gives %+v the status %d", n.config.Node.ID, caller, got)
			}
		}
	}
}

// Each node takes one token as the cluster's that the other does not know.
func TestForwardingGrantsNoRights(t *testing.T) {
	t.Parallel()
	issuer := must(services.NewCA(t.TempDir()))(t)
	files, trust := issue(t, issuer, "node"), loadTLS(t, api.TLSFiles{CA: issuer.CertFile})
	c := startCluster(t, 2)
	for _, n := range c.nodes {
		n.stop()
		n.config.Security.TLS, n.config.Security.Token = loadTLS(t, files), "only for "+n.config.Node.ID
		n.start(t)
	}
	await(t, "the leader to take its token, and to refuse the follower's", func() error {
		statuses := map[int]bool{}
		for _, n := range c.nodes {
			statuses[replayAs(t, n, api.Credentials{Token: n.config.Security.Token, TLS: trust})] = true
		}
		if !statuses[http.StatusOK] || !statuses[http.StatusUnauthorized] {
			return errors.New("both answer alike")
		}
		return nil
	})
}

func TestHalfReplacedCertificateKeepsTheOldOne(t *testing.T) {
	t.Parallel()
	issuer := must(services.NewCA(t.TempDir()))(t)
	files := issue(t, issuer, "node")
	n := startCluster(t, 1).nodes[0]
	n.stop()
	n.config.Security.TLS = loadTLS(t, files)
	n.start(t)
	check(t, os.Rename(issue(t, issuer, "next").Cert, files.Cert))
	if got := replayAs(t, n, api.Credentials{TLS: loadTLS(t, issue(t, issuer, "client"))}); got != http.StatusOK {
		t.Errorf("the status is %d", got)
	}

	for want, files := range map[string]api.TLSFiles{
		"not a certificate and its key": files,
		"go together":                   {Cert: files.Cert},
		"holds no certificate":          {CA: files.Key},
		"no such file":                  {CA: files.CA + ".absent"},
	} {
		if _, err := api.LoadTLS(files, nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v gives %v, want %q", files, err, want)
		}
	}
	onlyCA := coordinator.Security{TLS: loadTLS(t, api.TLSFiles{CA: files.CA})}
	if err := onlyCA.Check(&net.TCPAddr{}); err == nil || !strings.Contains(err.Error(), "needs --tls-cert") {
		t.Errorf("a CA without a certificate gives %v", err)
	}
}

func TestJoinedWorkerWaitsOutAChangeOfToken(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 1)
	w, n := join(t, c.api, "w"), c.nodes[0]
	n.stop()
	n.config.Security.Token = "new"
	n.start(t)
	await(t, "a denial that is no refusal of the op", func() error {
		_, err := w.link.Submit(t.Context(), announce("a"))
		if denial, ok := errors.AsType[*api.Error](err); ok && denial.Status == http.StatusUnauthorized {
			return nil
		}
		return errors.Join(errors.New("another answer"), err)
	})
	_, _, err := c.api.Join(t.Context(), "late", &wire.Pipeline{})
	if _, final := errors.AsType[*wire.Refusal](err); !final {
		t.Errorf("joining without the token gives %v", err)
	}
}

// everywhere is a loopback listener that claims to be on all addresses.
type everywhere struct{ net.Listener }

func (everywhere) Addr() net.Addr { return &net.TCPAddr{IP: net.IPv4zero, Port: 7400} }

func TestUnguardedNodeDoesNotStartBeyondLoopback(t *testing.T) {
	listener := everywhere{must(net.Listen("tcp", "127.0.0.1:0"))(t)}
	err := coordinator.Run(t.Context(), coordinator.Config{Settings: coordinator.DefaultSettings()}, listener)
	if err == nil || !strings.Contains(err.Error(), "--insecure") {
		t.Errorf("Run gives %v", err)
	}
}
