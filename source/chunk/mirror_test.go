package chunk

import "testing"

func TestPathsAndIDsOfMirrors(t *testing.T) {
	for prefix, want := range map[string][2]string{
		"":    {".chunkline/mirrors/.manifest", "mirror-e3b0c44298fc1c149afbf4c8"},
		"a/b": {".chunkline/mirrors/a/b/.manifest", "mirror-c14cddc033f64b9dea80ea67"},
	} {
		path := ManifestPath(prefix)
		if back, is := MirrorOf(path); [2]string{path, MirrorID(prefix)} != want || !is || back != prefix || CheckRecordPath(path) != nil {
			t.Errorf("%q has the manifest %q and the id %q, and reads back as %q", prefix, path, MirrorID(prefix), back)
		}
	}
	for _, path := range []string{
		".chunkline/id", ".chunkline/mirrors/a", ".chunkline/mirrors//.manifest", ".chunkline/mirrors/../.manifest", `.chunkline/mirrors/a\..\../.manifest`,
		".chunkline/mirrors/.manifest/.manifest", ".chunkline/mirrors/a/.manifest/b", ".chunkline/mirrors/.chunkline/.manifest",
	} {
		if IsManifest(path) || CheckPath(path) == nil {
			t.Errorf("%q is accepted", path)
		}
	}
}
