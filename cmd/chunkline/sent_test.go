package main

import (
	"crypto/sha256"
	"fmt"
	"strings"
	"testing"
)

func TestSentListsWhatSendHasJournaled(t *testing.T) {
	sandbox(t)
	wantOneLine(t, 1, "there is no sender's journal in ", "sent")
	writeFile(t, "in/\u202etxt.exe", "other")
	if status, _, stderr := invoke(t, "send", "in"); status != 0 {
		t.Fatal(stderr)
	}
	t.Setenv("CHUNKLINE_BROKERS", "")
	line := fmt.Sprintf("5 B       %x  a.txt (no receipt)\n", sha256.Sum256([]byte("hello")))
	for _, flags := range [][]string{nil, {"--missing"}, {"--since", "1 day"}, {"--since", "2001-02-03 04:05"}} {
		status, stdout, stderr := invoke(t, append([]string{"sent"}, flags...)...)
		if status != 0 || !strings.Contains(stdout, line) || !strings.Contains(stdout, `\u202etxt.exe`) || strings.Count(stdout, "\n") != 3 {
			t.Errorf("%q: got %d, %q, %q", flags, status, stdout, stderr)
		}
	}
	if status, stdout, _ := invoke(t, "sent", "--json", "--since", "2999-01-01"); status != 0 || stdout != "{\"files\": []}\n" {
		t.Errorf("since a later day: got %d, %q", status, stdout)
	}
	wantOneLine(t, 1, `nothing was sent to topic "typo"; give --topic one of chunkline`, "sent", "--topic", "typo")
	wantOneLine(t, 1, "there is no sender's journal in ", "sent", "in")
	wantOneLine(t, 2, "no duration such as", "sent", "--since", "7")
}
