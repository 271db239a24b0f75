package system

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"chunkline/deploy/testing/rig"
)

func TestWorkerLogsNoSecret(t *testing.T) {
	const key = "c2lnbnMgdGhlIHdlYmhvb2s="
	webhook := httptest.NewServer(http.NotFoundHandler())
	t.Cleanup(webhook.Close)
	p := start(t, rig.Config{Workers: 1, ProxyStore: true, WorkerFlags: []string{
		"--log-level", "debug", "--on-published-webhook", webhook.URL, "--webhook-secret", key,
	}})
	refused, worker := small("refused"), p.Workers()[0]
	p.forbid(refused.Path)
	p.produce(refused.All(0))
	p.failsAlone(refused)
	p.deliver(small("delivered"))
	p.await("the webhook to fail", func() error {
		if !strings.Contains(p.run(0, "status", "--json").Stdout, "404 Not Found") {
			return errors.New("the status does not say so")
		}
		return nil
	})
	shown := worker.Stderr() + p.Coordinators[0].Stderr() + p.run(0, "status", "--json").Stdout + p.run(0, "files", "--json").Stdout
	for _, secret := range []string{key, "signs the webhook", servers.S3.SecretKey, "X-Amz-Signature"} {
		if strings.Contains(shown, secret) {
			t.Errorf("%q is in:\n%s", secret, shown)
		}
	}
}
