package main

import (
	"net/http"
	"net/http/httptest"
	"testing"
)

func TestAzureSettingsAreRefusedByName(t *testing.T) {
	workerSandbox(t)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("X-Ms-Error-Code", "ContainerNotFound")
		w.WriteHeader(http.StatusNotFound)
	}))
	defer server.Close()
	for name, value := range map[string]string{
		"AZURE_TOKEN_CREDENTIALS": "EnvironmentCredential", "AZURE_STORAGE_CONNECTION_STRING": "", "AZURE_STORAGE_ACCOUNT": "", "AZURE_STORAGE_ACCOUNT_NAME": "",
		"AZURE_STORAGE_KEY": "a2V5", "AZURE_STORAGE_SERVICE_ENDPOINT": server.URL + "/acme",
	} {
		t.Setenv(name, value)
	}
	for want, args := range map[string][]string{
		"no storage account is named": {"--dest", "az://files"},
		"not of the form az://":       {"--dest", "abfss://files/in"},
		"takes no key or token":       {"--dest", "az://files?sv=1&sig=secret"},
		"--dest is in Azure":          {"--dest", "az://files", "--s3-storage-class", "GLACIER"},
		"nothing is written to S3":    {"--dest", "az://files", "--s3-sse", "aes256"},
		"among the delivered files":   {"--dest", "az://files", "--staging", "az://files/stage", "--azure-account", "acme"},
	} {
		wantOneLine(t, exitUsage, want, append([]string{"worker"}, args...)...)
	}
	wantOneLine(t, exitFailed, "create the container", "worker", "--dest", "az://files", "--azure-account", "acme")
}
