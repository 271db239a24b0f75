package storagetest

import (
	"slices"
	"time"

	"chunkline/source/chunk"
	"chunkline/storage"
)

func (f *targetFixture) filesBelow(folder string) (paths []string) {
	f.Helper()
	f.check(f.target.Walk(f.Context(), folder, func(e storage.Entry) error {
		if e.Mode.IsRegular() {
			paths = append(paths, e.Path)
		}
		return nil
	}))
	slices.Sort(paths)
	return paths
}

func (f *targetFixture) prepareRemoval(path string) storage.Removal {
	f.Helper()
	f.lease.Token++
	removal, err := f.target.PrepareRemoval(f.Context(), f.lease, path, f.stat(path), 5*time.Minute)
	f.check(err)
	f.Cleanup(removal.Close)
	return removal
}

func targetWalk(f *targetFixture) {
	before, err := f.target.Clock(f.Context())
	f.check(err)
	all := []string{"app-old/c", "app/a", "app/lib/b c", "top"}
	for _, path := range append(all, chunk.ManifestPath("app")) {
		f.publish(NewVersion(path, 1, 7))
	}
	for folder, want := range map[string][]string{"app": all[1:3], "": all, "absent/below": nil} {
		if got := f.filesBelow(folder); !slices.Equal(got, want) {
			f.Errorf("%q has %q, want %q", folder, got, want)
		}
	}
	f.check(f.target.Walk(f.Context(), "app", func(e storage.Entry) error {
		if e.Mode.IsRegular() && (e.Size != 7 || !e.Changed.IsZero() && e.Changed.Before(before.Add(-2*time.Second))) {
			f.Errorf("got %+v, want 7 bytes that were written after %v", e, before)
		}
		return nil
	}))
}

func targetManifest(f *targetFixture) {
	first, second := NewVersion(chunk.ManifestPath("app"), 1, 100), NewVersion(chunk.ManifestPath("app"), 2, 100)
	first.Lineage = chunk.MirrorID("app")
	f.publish(first)
	name := f.keep(first.Path, storage.ForAWhile)
	for _, write := range f.writers() {
		write(second)
		f.wantFile(second)
	}
	f.wantKept(name, first)
}

func targetRemoval(f *targetFixture) {
	first, second := NewVersion("app/a", 1, 100), NewVersion("app/a", 2, 100)
	f.publish(first)
	late := f.prepareRemoval(first.Path)
	f.wantFile(first)
	f.replace(second)
	f.wantKind(late.Commit(f.Context()), storage.Changed)
	f.wantFile(second)

	name := f.keep(second.Path, storage.ForAWhile)
	removal, repeat := f.prepareRemoval(second.Path), f.prepareRemoval(second.Path)
	f.check(removal.Commit(f.Context()))
	f.wantNothing(second.Path)
	f.check(repeat.Commit(f.Context()))
	f.wantKept(name, second)
}

func targetStaleRemoval(f *targetFixture) {
	file := NewVersion("app/a", 1, 100)
	f.publish(file)
	var removal storage.Removal
	prepare := func() { removal = f.prepareRemoval(file.Path) }
	prepare()
	if names := f.drafts(file.Path); len(names) > 0 {
		f.check(f.target.Revoke(f.Context(), names[0]))
	} else {
		f.site.Backdate(time.Hour, prepare)
	}
	if err := removal.Commit(f.Context()); err == nil {
		f.Error("a stale removal has succeeded")
	}
	f.wantFile(file)
}
