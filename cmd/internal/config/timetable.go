package config

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"chunkline/source/timetable"
)

// RateLimit is a flag of one rate, or of a timetable as rclone's --bwlimit takes it: "08:00,512k Sat-00:00,off".
type RateLimit []rateEntry

type rateEntry struct {
	timetable.Entry
	timeless bool // it was written as a rate alone
}

// entryStart matches an entry up to its rate, which may have spaces in it.
var entryStart = regexp.MustCompile(`(?:^|[ ;])(?:(\pL+)-)?(\d\d?):(\d\d) ?,`)

// UnmarshalText adds to the timetable, so that its entries can be a list in the file.
func (r *RateLimit) UnmarshalText(text []byte) (err error) {
	written := strings.Join(strings.Fields(string(text)), " ")
	starts := entryStart.FindAllStringSubmatchIndex(written, -1)
	if len(starts) == 0 && !strings.ContainsAny(written, ",:") {
		e := rateEntry{timetable.Entry{Day: timetable.EveryDay}, true}
		e.Limit, err = parseRate(written)
		*r = append(*r, e)
	} else if len(starts) == 0 || starts[0][0] > 0 {
		return fmt.Errorf("%q is neither a rate such as 2MB/s, nor a timetable such as '08:00,512k 18:00,off Sat-08:00,off'", written)
	}
	for i := 0; i < len(starts) && err == nil; i++ {
		end := len(written)
		if i+1 < len(starts) {
			end = starts[i+1][0]
		}
		entry := strings.Trim(written[starts[i][0]:end], " ;")
		if err = r.addEntry(entry); err != nil {
			err = fmt.Errorf("in %q, %w", entry, err)
		}
	}
	if all := *r; err == nil && len(all) > 1 && (all[0].timeless || all[len(all)-1].timeless) {
		return errors.New("is given twice, and only the entries of a timetable add up")
	}
	return err
}

func (r *RateLimit) addEntry(text string) (err error) {
	match := entryStart.FindStringSubmatch(text)
	var e timetable.Entry
	e.Hour, _ = strconv.Atoi(match[2]) // the pattern takes only digits
	e.Minute, _ = strconv.Atoi(match[3])
	if e.Day, err = parseWeekday(match[1]); err != nil {
		return err
	}
	// Of rclone's UPLOAD:DOWNLOAD, only the first applies to a sender.
	up, down, isPair := strings.Cut(strings.TrimSpace(text[len(match[0]):]), ":")
	if _, err := parseRate(down); isPair && err != nil || isPair && strings.ContainsAny(up, " ;") {
		return errors.New("an entry is not HH:MM,RATE or DAY-HH:MM,RATE, with a space before the next")
	}
	// A number alone is KiB to rclone, and bytes everywhere else here. So few bytes would be below the least limit.
	if n, err := strconv.ParseFloat(up, 64); err == nil && n >= 1000 {
		return fmt.Errorf("%s has no unit; write %[1]sk for KiB a second, as rclone reads it, or %[1]sB for bytes", up)
	} else if err == nil {
		up += "k"
	}
	if e.Limit, err = parseRate(up); err != nil {
		return err
	}
	*r = append(*r, rateEntry{Entry: e})
	return timetable.Table{e}.Check()
}

func parseWeekday(name string) (time.Weekday, error) {
	for day := time.Sunday; day <= time.Saturday; day++ {
		if strings.EqualFold(name, day.String()) || strings.EqualFold(name, day.String()[:3]) {
			return day, nil
		}
	}
	if name != "" {
		return 0, fmt.Errorf("%q is no weekday such as Mon or Monday", name)
	}
	return timetable.EveryDay, nil
}

func parseRate(text string) (int64, error) {
	var rate ByteRate
	if strings.EqualFold(text, "off") {
		return 0, nil
	}
	err := rate.UnmarshalText([]byte(text))
	return int64(rate), err
}

// Table returns the limit, which is empty if the flag was not given.
func (r RateLimit) Table() (table timetable.Table) {
	for _, e := range r {
		table = append(table, e.Entry)
	}
	return table
}
