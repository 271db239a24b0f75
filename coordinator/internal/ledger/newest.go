package ledger

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/google/btree"

	"chunkline/coordinator/api"
)

// ageCursor names a row's place among the rows by age.
func ageCursor(r *row) string { return fmt.Sprintf("%d/%s", r.updated, r.name) }

func parseAgeCursor(cursor string) (*row, error) {
	if cursor == "" {
		return &row{updated: math.MaxInt64}, nil
	}
	number, name, _ := strings.Cut(cursor, "/")
	updated, err := strconv.ParseInt(number, 10, 64)
	if err != nil || name == "" {
		return nil, errors.New("after is not the next of a page in this order")
	}
	return &row{updated: updated, name: name}, nil
}

// CheckQuery says why a query cannot be listed, or returns nil.
func CheckQuery(q api.Query) (err error) {
	if q.Newest {
		_, err = parseAgeCursor(q.After)
	}
	return err
}

// newest returns up to most rows that are older than the given one, newest first. It passes over the indexes that
// have no row in the wanted state, if there is one.
func (t *pathTable) newest(before *row, wanted api.State, most int) (rows []*row) {
	indexes := []*btree.BTreeG[*row]{t.unsealed}
	switch wanted {
	case "":
		indexes = append(indexes, t.sealed, t.failed)
	case api.Failed:
		indexes = append(indexes, t.failed)
	case api.Receiving, api.Merging:
	default:
		indexes = append(indexes, t.sealed)
	}
	for _, index := range indexes {
		end := len(rows) + most
		index.DescendLessOrEqual(before, func(r *row) bool {
			if older(r, before) {
				rows = append(rows, r)
			}
			return len(rows) < end
		})
	}
	slices.SortFunc(rows, func(a, b *row) int {
		if older(a, b) {
			return 1
		}
		return -1
	})
	return rows[:min(len(rows), most)]
}
