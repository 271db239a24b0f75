package chunk

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
)

// MaxSites is the most sites that one record can name.
const MaxSites = 256

// ForOthers reports whether a record is addressed to sites other than the given one. It reads only
// two headers, so such a record can be skipped without being verified or decrypted.
func ForOthers(headers []Header, site string) bool {
	to, addressed := onlyValue(headers, headerTo)
	if v, _ := onlyValue(headers, headerVersion); !addressed || v != addressedVersion {
		return false
	}
	sites, err := parseSites(to)
	return err == nil && !slices.Contains(sites, site)
}

// onlyValue returns the value of a header that is given exactly once.
func onlyValue(headers []Header, key string) (value string, ok bool) {
	for _, h := range headers {
		if h.Key != key {
			continue
		}
		if ok {
			return "", false
		}
		value, ok = string(h.Value), true
	}
	return value, ok
}

// Asks reports whether r only asks the sites that it is addressed to for their receipts.
func (r *Record) Asks() bool { return len(r.To) > 0 && r.Resend == 0 && r.Cancel == "" }

func parseSites(text string) ([]string, error) {
	if strings.Count(text, ",") >= MaxSites {
		return nil, fmt.Errorf("names more than %d sites", MaxSites)
	}
	sites := strings.Split(text, ",")
	for _, site := range sites {
		if err := checkID(site); err != nil {
			return nil, fmt.Errorf("has the site %s, which %w", quote(site), err)
		}
	}
	return sites, nil
}

func (d *decoder) sites(header, text string) []string {
	sites, err := parseSites(text)
	d.check(header, err)
	return sites
}

// address reads whom a record of version 3 is for.
func (d *decoder) address(r *Record) {
	r.To = d.sites(headerTo, d.required(headerTo))
	if text, ok := d.text(headerResend); ok {
		r.Resend = d.number(headerResend, text, 1, math.MaxInt64)
	} else if !r.Last {
		d.check(headerResend, errors.New("is missing, which only a last chunk that asks for a receipt may be"))
	}
	if _, ok := d.text(headerBaseID); ok {
		d.check(headerBaseID, errors.New("is not allowed on an addressed record: send the chunks in full"))
	}
}
