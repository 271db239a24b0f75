package main

import (
	"strings"
	"testing"
)

func TestSenderRefusesDotSegmentsBetweenBackslashes(t *testing.T) {
	sandbox(t)
	const escape = `a\..\..\site-8`
	writeFile(t, "in/"+escape, "hello")
	status, stdout, stderr := invoke(t, "send", "in", "--prefix=site-7")
	if status != exitFailed || fileLines(stdout) != "sent site-7/a.txt (5 B)\n" || !strings.Contains(stderr, "segment") {
		t.Errorf("got %d, %q, %q", status, stdout, stderr)
	}
	wantOneLine(t, exitUsage, "--prefix", "send", "in/a.txt", "--prefix", escape)
	wantOneLine(t, exitUsage, "--name", "send", "--name", escape, "--exec", "--log-format=text", "true")
}
