package doctor

import (
	"testing"
	"time"
)

func TestLinkFindings(t *testing.T) {
	const far = 100 * time.Millisecond
	for l, words := range map[link]string{
		{time.Millisecond, defaultBuffer, defaultBuffer}: "the round trip is 1ms, and its socket buffers are 102400 bytes",
		{far, defaultBuffer, defaultBuffer}:              "65.5 MB/s from a sender here, and 43 MB/s to a worker",
		{far, 0, 0}:                                      "taken to be 102400 bytes",
		{far, -1, -1}:                                    "336 MB/s from a sender here, and 440 MB/s to a worker",
	} {
		want(t, []Finding{l.finding(check{"link", "broker"})}, "ok link", words)
	}
}
