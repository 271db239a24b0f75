package chunk

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"path"
	"slices"
	"strings"
)

// A mirror is a tree that sites keep equal to its sender's. It is known by its prefix alone, so a sender that has lost
// its journal still has the same mirror. Its manifest is the one kind of file whose path is under Reserved.

const (
	manifestFolder = Reserved + "/mirrors/"
	manifestName   = ".manifest"
	mirrorIDPrefix = "mirror-"
)

// ManifestPath returns the path of the manifest of the mirror at a prefix, which may be empty.
func ManifestPath(prefix string) string { return manifestFolder + path.Join(prefix, manifestName) }

// MirrorOf returns the prefix of the mirror whose manifest has the path, and whether it is a manifest's path.
func MirrorOf(path string) (prefix string, is bool) {
	rest, is := strings.CutPrefix(path, manifestFolder)
	if !is || rest == manifestName {
		return "", is
	}
	if prefix, is = strings.CutSuffix(rest, "/"+manifestName); !is || prefix == "" || CheckMirrorPrefix(prefix) != nil {
		return "", false
	}
	return prefix, true
}

// IsManifest reports whether a path is that of a manifest.
func IsManifest(path string) bool {
	_, is := MirrorOf(path)
	return is
}

// CheckMirrorPrefix says why a mirror cannot have the prefix, or returns nil.
func CheckMirrorPrefix(prefix string) error {
	segments := strings.Split(prefix, "/")
	switch limit := MaxPath - len(ManifestPath("")) - 1; {
	case prefix == "":
		return nil
	case slices.Contains(segments, Reserved), slices.Contains(segments, manifestName):
		return fmt.Errorf("has a segment %s or %s, which a mirror keeps for itself", Reserved, manifestName)
	case len(prefix) > limit:
		return fmt.Errorf("is %d bytes long; the limit for a mirror is %d", len(prefix), limit)
	}
	return CheckRecordPath(prefix)
}

// MirrorID returns the id of the mirror at a prefix. Its files and its manifest have that as their Lineage, which is
// how a site knows what the mirror has put there.
func MirrorID(prefix string) string {
	sum := sha256.Sum256([]byte(prefix))
	return mirrorIDPrefix + hex.EncodeToString(sum[:12])
}

// IsMirrorID reports whether a lineage is the id of a mirror.
func IsMirrorID(lineage string) bool { return strings.HasPrefix(lineage, mirrorIDPrefix) }
