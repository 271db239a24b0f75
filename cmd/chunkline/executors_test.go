package main

import (
	"strings"
	"testing"
)

func TestMistakesInListedExecutorsAreNamed(t *testing.T) {
	sandbox(t)
	const hook = "webhook: 'http://127.0.0.1:1/', webhook-secret: c2VjcmV0"
	for text, want := range map[string]string{
		"executors: [{" + hook + "}]":                                      "c.yaml:1: the executor has no name",
		"executors: [{name: a}]":                                           "either exec or webhook",
		"executors: [{name: a, exec: x, " + hook + "}]":                    "either exec or webhook",
		"executors:\n- {name: a, " + hook + "}\n- {name: a, " + hook + "}": `c.yaml:3: another executor is named "a"`,
		"executors: [{name: 'a,b', " + hook + "}]":                         "cannot name an executor",
		"executors: [{name: a, exec: no-such-program}]":                    "no-such-program",
		"executors: [{name: a, webhook: 'http://127.0.0.1:1/'}]":           "webhook-secret: is needed",
		"executors: [{name: a, matches: x}]":                               `the nearest is "match"`,
		"executors: [{name: a, match: [], " + hook + "}]":                  `"match" is empty`,
		"executors: [{name: a, match: '[x', " + hook + "}]":                "not a valid glob",
		"executors: [{name: a, timeout: 5, " + hook + "}]":                 "has no unit",
		"executors:\n- name: a\n  exec: x\n  name: b":                      "begin each executor with a dash",
		"executors:\n  thumbnails:\n    exec: x":                           "expected a list of executors",
		"receive:\n  executors: [exec]":                                    "expected a list of executors",
		"executors: [{name: a, " + hook + "}]\nreceive: {executors: [{}]}": "c.yaml:2: the executor has no name",
	} {
		writeFile(t, "c.yaml", text)
		if status, _, stderr := invoke(t, "receive", "out", "--config=c.yaml"); status != exitUsage || !strings.Contains(stderr, want) || strings.Contains(stderr, "c2VjcmV0") {
			t.Errorf("%q: got %d, %q; want %q", text, status, stderr, want)
		}
	}
	// The key keeps its other two meanings.
	for _, text := range []string{"executors: {json: true, retry: {all: true}}", "executors: [exec, webhook]", "pipeline: {set: {executors: none}}"} {
		writeFile(t, "c.yaml", text)
		succeeds(t, "version", "--config=c.yaml")
	}
}
