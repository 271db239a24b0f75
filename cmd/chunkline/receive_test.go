package main

import "testing"

func TestReceiveRefusesBadFlagsByName(t *testing.T) {
	workerSandbox(t)
	for want, args := range map[string][]string{
		"<dest>":                    {},
		"the destination is empty":  {""},
		"three slashes":             {"file://srv/in"},
		"the destination ":          {"ftp://host/in"},
		"--from":                    {"out", "--from", "yesterday"},
		"--include":                 {"out", "--include", "[a"},
		"--exclude":                 {"out", "--exclude", "/"},
		"lease":                     {"out", "--lease", "0s"},
		"MiB of memory":             {"out", "--memory", "1MiB"},
		"--staging":                 {"out", "--staging", "s3://staging"},
		"--s3-storage-class":        {"out", "--s3-storage-class", "GLACIER"},
		"among the delivered files": {"out", "--state-dir", "out/state"},
		"is the roster of":          {"s3://files", "--events-topic", "chunkline.sites"},
	} {
		wantOneLine(t, exitUsage, want, append([]string{"receive"}, args...)...)
	}
	wantOneLine(t, exitFailed, "--listen", "receive", "out", "--listen", "127.0.0.1")
	wantOneLine(t, exitFailed, "--state-dir", "receive", "out", "--state-dir", "in/a.txt/state")
}
