//go:build helm

package helm

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"time"

	"chunkline/deploy/testing/rig"
	"chunkline/deploy/testing/services"
)

const kubeconfig = `apiVersion: v1
kind: Config
current-context: test
clusters: [{name: test, cluster: {server: %q, certificate-authority: %q}}]
users: [{name: test, user: {token: %q}}]
contexts: [{name: test, context: {cluster: test, user: test}}]
`

// controlPlane is etcd and kube-apiserver on loopback.
type controlPlane struct {
	rig.ProcessGroup
	url, token, kubeconfig string
	client                 *http.Client
}

func (c *controlPlane) start(ctx context.Context) error {
	ca := must(services.NewCA(c.Dir))
	serving, signing := must(ca.Issue("apiserver")), must(ca.Issue("service-accounts"))
	address := must(services.FreeAddr())
	etcd, etcdPeer := "http://"+must(services.FreeAddr()), "http://"+must(services.FreeAddr())
	host, port, _ := net.SplitHostPort(address)

	c.url, c.token, c.kubeconfig = "https://"+address, rand.Text(), filepath.Join(c.Dir, "kubeconfig")
	c.client = &http.Client{Timeout: time.Minute, Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: ca.Pool()}}}
	if err := errors.Join(
		os.WriteFile(c.kubeconfig, fmt.Appendf(nil, kubeconfig, c.url, ca.CertFile, c.token), 0o600),
		os.WriteFile(filepath.Join(c.Dir, "tokens.csv"), []byte(c.token+",admin,admin,system:masters\n"), 0o600),
	); err != nil {
		return err
	}
	if _, err := c.Spawn("etcd", filepath.Join(tools, "etcd"), nil, "--data-dir=etcd",
		"--listen-client-urls="+etcd, "--advertise-client-urls="+etcd,
		"--listen-peer-urls="+etcdPeer, "--initial-advertise-peer-urls="+etcdPeer, "--initial-cluster=default="+etcdPeer,
	); err != nil {
		return err
	}
	if _, err := c.Spawn("kube-apiserver", filepath.Join(tools, "kube-apiserver"), nil, "--etcd-servers="+etcd,
		"--bind-address="+host, "--advertise-address="+host, "--secure-port="+port, "--endpoint-reconciler-type=none",
		"--tls-cert-file="+serving.CertFile, "--tls-private-key-file="+serving.KeyFile,
		"--token-auth-file=tokens.csv", "--authorization-mode=AlwaysAllow", "--service-cluster-ip-range=10.96.0.0/24",
		"--service-account-issuer="+c.url, "--service-account-key-file="+signing.CertFile, "--service-account-signing-key-file="+signing.KeyFile,
	); err != nil {
		return err
	}
	return c.Await(ctx, "the API server", func() error {
		_, err := c.call(http.MethodGet, "/readyz", nil)
		return err
	})
}

// call sends a body in YAML or JSON, and fails unless the API server accepts it.
func (c *controlPlane) call(method, path string, body []byte) ([]byte, error) {
	request, err := http.NewRequest(method, c.url+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+c.token)
	request.Header.Set("Content-Type", "application/yaml")
	if method == http.MethodPatch {
		request.Header.Set("Content-Type", "application/merge-patch+json")
	}
	response, err := c.client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	return answer, errors.Join(err, unless(response.StatusCode < 300, "%s %s: %s: %s", method, path, response.Status, answer))
}

func get[T any](t *testing.T, path string) (object T) {
	t.Helper()
	answer, err := plane.call(http.MethodGet, path, nil)
	check(t, err)
	check(t, json.Unmarshal(answer, &object))
	return object
}

func create(t *testing.T, path, format string, args ...any) {
	t.Helper()
	_, err := plane.call(http.MethodPost, path, fmt.Appendf(nil, format, args...))
	check(t, err)
}
