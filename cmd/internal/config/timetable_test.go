package config

import (
	"strings"
	"testing"
	"time"
)

func TestRateLimitFollowsItsTimetable(t *testing.T) {
	const k, m = 1 << 10, 1 << 20
	for text, limits := range map[string]map[string]int64{
		"2 MB/s":               {"Sun 00:00": 2e6, "Sat 23:59": 2e6},
		"65536":                {"Mon 12:00": 65536},
		"off":                  {"Mon 12:00": 0},
		"08:00,512k 18:00,off": {"Mon 07:59": 0, "Mon 08:00": 512 * k, "Sun 17:59": 512 * k, "Sun 18:00": 0},
		"18:00,30M;8:00,512k;": {"Sun 00:00": 30 * m, "Sun 08:00": 512 * k},
		"Mon-00:00,512 Fri-23:59,10M sat-10:00,1M Sunday-20:00,off": {
			"Wed 12:00": 512 * k, "Fri 23:58": 512 * k, "Sat 09:59": 10 * m, "Sun 19:59": m, "Sun 23:59": 0,
		},
		"08:00,1M 18:00,off Sat-08:00,off": {"Fri 09:00": m, "Sat 09:00": 0, "Sun 09:00": m},
		"Wed-12:00,1M":                     {"Wed 11:59": m},
		"08:00,10M:100k 18:00,off:1M":      {"Tue 09:00": 10 * m, "Tue 19:00": 0},
		"08:00, 2 MB/s\n  18:00,0\n":       {"Tue 09:00": 2e6, "Tue 19:00": 0},
	} {
		var r RateLimit
		if err := r.UnmarshalText([]byte(text)); err != nil {
			t.Errorf("%q: %v", text, err)
		}
		for when, want := range limits {
			at, err := time.ParseInLocation("2006-01-02 15:04", "2026-03-01"+when[3:], time.FixedZone("", 9*3600)) // a Sunday
			if err != nil {
				t.Fatal(err)
			}
			if got := r.Table().LimitAt(at.AddDate(0, 0, strings.Index("SunMonTueWedThuFriSat", when[:3])/3)); got != want {
				t.Errorf("%q on %s: got %d, want %d", text, when, got, want)
			}
		}
	}
}

func TestBadTimetablesAreNamed(t *testing.T) {
	for text, want := range map[string]string{
		"24:00,1M":                 "24:00 is no time",
		"08:60,1M":                 "08:60 is no time",
		"Mo-08:00,1M":              `"Mo" is no weekday`,
		"Mon-Fri-08:00,1M":         "nor a timetable",
		"Mon 08:00,1M":             "nor a timetable",
		"08:00,1M Sat 08:00,off":   `"1M Sat" is not a size`,
		"08:00":                    "nor a timetable",
		"08:00,":                   "is not a size",
		"08:00,1M,18:00,off":       "with a space before the next",
		"08:00,1M 18:00":           "with a space before the next",
		"08:00,1M 18:00 off":       "with a space before the next",
		"08:00,1,5M":               "is not a size",
		"08:00,65536":              "65536k for KiB",
		"08:00,10Mbit 18:00,off":   "may mean bits",
		"1M 08:00,512k":            "nor a timetable",
		"1M|2M":                    "is given twice",
		"08:00,512k|2M":            "is given twice",
		"2M|08:00,512k 18:00,off ": "is given twice",
	} {
		var r RateLimit
		var err error
		for part := range strings.SplitSeq(text, "|") {
			err = r.UnmarshalText([]byte(part))
		}
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}
