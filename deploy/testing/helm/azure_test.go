//go:build helm

package helm

import (
	"strings"
	"testing"
)

func TestAzureValues(t *testing.T) {
	t.Parallel()
	const label, annotation = `azure.workload.identity/use: "true"`, `"azure.workload.identity/client-id":"0000-1111"`
	render := func(set string) string {
		output, err := helm(t, offlineValues, "template", chart, "--set", "dest=az://delivered/in,"+set)
		check(t, err)
		return output
	}
	output := render("azure.account=acme,azure.clientID=0000-1111,worker.serviceAccount.annotations.team=files")
	for _, want := range []string{label, annotation, `"team":"files"`, `{name: CHUNKLINE_AZURE_ACCOUNT, value: "acme"}`, `{name: AZURE_TOKEN_CREDENTIALS, value: "WorkloadIdentityCredential"}`} {
		if n := strings.Count(output, want); n != 1 { // the coordinators get none of them
			t.Errorf("%s is there %d times", want, n)
		}
	}
	output = render("azure.existingSecret=storage")
	if strings.Contains(output, label) || strings.Count(output, `secretKeyRef: {name: "storage", key: AZURE_STORAGE_`) != 3 {
		t.Errorf("with a secret the chart gives\n%s", output)
	}

	// The values of a release that is upgraded with --reuse-values lack the newer sections.
	_, err := helm(t, offlineValues, "template", chart, "--set", "azure=null,sign=null")
	check(t, err)

	for set, says := range map[string]string{
		"staging=az://staged": "azure.account is required",
		"dest=az://delivered,azure.account=acme,azure.clientID=a,azure.existingSecret=b": "only one of",
		"dest=az://delivered,azure.account=Acme":                                         "/azure/account",
	} {
		if output, err := helm(t, offlineValues, "template", chart, "--set", set); err == nil || !strings.Contains(output, says) {
			t.Errorf("%s: got %v, want a refusal with %q", set, err, says)
		}
	}
}
