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
	"chunkline/deploy/rig"
)

func loadTLS(t *testing.T, files api.TLSFiles) *api.TLS {
	return must(api.LoadTLS(files, slog.New(slog.DiscardHandler)))(t)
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
	ours, theirs := must(rig.NewIssuer(t.TempDir()))(t), must(rig.NewIssuer(t.TempDir()))(t)
	c := startCluster(t, 3)
	for _, n := range c.nodes {
		n.stop()
		n.config.Security.TLS, n.config.Security.ReadToken = loadTLS(t, must(ours.Issue(n.config.Node.ID, "node"))(t)), "read"
		n.start(t)
	}
	foreign := must(theirs.Issue("client", "stranger"))(t)
	foreign.CA = ours.CA
	for _, n := range c.nodes {
		for _, caller := range []struct {
			files api.TLSFiles
			token string
			want  int
		}{
			{must(ours.Issue("client", "operator", x509.ExtKeyUsageClientAuth))(t), "", 200},
			{must(ours.Issue("server", "web", x509.ExtKeyUsageServerAuth))(t), "", 401},
			{foreign, "", 401},
			{api.TLSFiles{CA: ours.CA}, "", 401},
			{api.TLSFiles{CA: ours.CA}, "read", 403},
		} {
			if got := replayAs(t, n, api.Credentials{Token: caller.token, TLS: loadTLS(t, caller.files)}); got != caller.want {
				t.Errorf("%s gives %+v the status %d", n.config.Node.ID, caller, got)
			}
		}
	}
}

// Each node takes one token as the cluster's that the other does not know.
func TestForwardingLendsNoRights(t *testing.T) {
	t.Parallel()
	issuer := must(rig.NewIssuer(t.TempDir()))(t)
	files, trust := must(issuer.Issue("node", "node"))(t), loadTLS(t, api.TLSFiles{CA: issuer.CA})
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
	issuer := must(rig.NewIssuer(t.TempDir()))(t)
	files := must(issuer.Issue("node", "node"))(t)
	n := startCluster(t, 1).nodes[0]
	n.stop()
	n.config.Security.TLS = loadTLS(t, files)
	n.start(t)
	check(t, os.Rename(must(issuer.Issue("next", "next"))(t).Cert, files.Cert))
	if got := replayAs(t, n, api.Credentials{TLS: loadTLS(t, must(issuer.Issue("client", "client"))(t))}); got != http.StatusOK {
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
