package doctor

import (
	"context"
	"slices"

	"chunkline/storage"
)

// Stores checks where a worker writes. Each back end has its own checks.
func Stores(stores storage.Stores) Suite {
	return func(ctx context.Context) (findings []Finding) {
		for _, c := range stores.Check(ctx) {
			found := Finding{Check: c.Name, Subject: c.Subject, Status: Status(c.Status), Detail: c.Detail, Fix: c.Fix}
			if c.Skew != nil {
				found = clock(c.Subject, *c.Skew)
			}
			if !slices.Contains(findings, found) { // the two may be in one bucket
				findings = append(findings, found)
			}
		}
		return findings
	}
}
