package config_test

import (
	"testing"
	"time"

	"chunkline/cmd/internal/config"
)

func TestEndOfPeriod(t *testing.T) {
	now := time.Date(2026, 3, 1, 0, 30, 0, 0, time.FixedZone("", 2*3600))
	for text, want := range map[string]string{
		"2026-03-17":                     "2026-03-17T21:59:59.999999999Z",
		" 2026-03-17 14:30 ":             "2026-03-17T12:30:59.999999999Z",
		"2026-03-17 9:30:05":             "2026-03-17T07:30:05.999999999Z",
		"2026-03-17t14:30:05z":           "2026-03-17T14:30:05.999999999Z",
		"2026-03-17 14:30 UTC":           "2026-03-17T14:30:59.999999999Z",
		"2026-03-17 14:30:05 -0500":      "2026-03-17T19:30:05.999999999Z",
		"2026-03-17T14:30:05.25+01:00":   "2026-03-17T13:30:05.25Z",
		"20260317T143005.000000007Z":     "2026-03-17T14:30:05.000000007Z",
		"Now":                            "2026-02-28T22:30:00Z",
		"today":                          "2026-03-01T21:59:59.999999999Z",
		"yesterday":                      "2026-02-28T21:59:59.999999999Z",
		"":                               "",
		"03/04/2026":                     "",
		"2026-02-30":                     "",
		"14:30":                          "",
		"2026-03-17 14:30 and something": "",
	} {
		_, got, err := config.ParsePeriod(text, now)
		if (err != nil) != (want == "") || err == nil && got.UTC().Format(time.RFC3339Nano) != want {
			t.Errorf("%q: got %v, %v; want %q", text, got.UTC(), err, want)
		}
	}
}

func TestSinceIsTheStartOfItsPeriod(t *testing.T) {
	for text, want := range map[string]time.Time{
		"2026-03-17":        time.Date(2026, 3, 17, 0, 0, 0, 0, time.Local),
		"2026-03-17T14:30Z": time.Date(2026, 3, 17, 14, 30, 0, 0, time.UTC),
	} {
		var since config.Since
		if err := since.UnmarshalText([]byte(text)); err != nil || !since.Equal(want) {
			t.Errorf("%q gives %s (%v), want %s", text, since, err, want)
		}
	}
}
