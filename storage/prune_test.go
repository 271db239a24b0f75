package storage_test

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"chunkline/storage"
)

type listed struct {
	storage.Keeper
	versions  []storage.Version
	discarded []string
}

func (l *listed) Versions(context.Context, string) ([]storage.Version, error) { return l.versions, nil }

func (l *listed) Discard(_ context.Context, name string) error {
	l.discarded = append(l.discarded, name)
	return nil
}

func TestWhatAShorterStreamReplacedStaysUnderEitherRule(t *testing.T) {
	now, l := time.Now(), &listed{}
	for i, v := range []struct {
		place storage.Place
		age   time.Duration
	}{
		{storage.ForAWhile, 2 * time.Hour}, {storage.AsVersion, 0}, {storage.ForAWhile, 0}, // beyond the newest two
		{storage.ForAWhile, 2 * time.Hour}, {storage.AsVersion, 2 * time.Hour},
	} {
		l.versions = append(l.versions, storage.Version{Name: fmt.Sprintf("dump/%d/dump", i), Place: v.place, Created: now.Add(time.Duration(i)), Kept: now.Add(-v.age)})
	}
	_, _, err := storage.Prune(t.Context(), l, "", storage.Policy{Versions: 2, For: time.Hour}, now)
	if want := []string{"dump/0/dump"}; err != nil || !slices.Equal(l.discarded, want) {
		t.Errorf("discarded %q (error: %v), want %q", l.discarded, err, want)
	}
}
