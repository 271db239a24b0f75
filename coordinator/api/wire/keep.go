package wire

import "strings"

// The places in which a file is kept.
const (
	NotKept   = Place_PLACE_UNSPECIFIED
	Beside    = Place_PLACE_BESIDE
	ForAWhile = Place_PLACE_FOR_A_WHILE
	AsVersion = Place_PLACE_AS_VERSION
	AsBase    = Place_PLACE_AS_BASE
)

// PlaceFor returns where an older generation is kept when a newer one takes its path. The ledger orders generations
// by this rule, and a worker applies it to what it finds at the path. k may be nil.
func (k *Keeping) PlaceFor(older, newer *File) Place {
	switch {
	case older.Removal:
		return NotKept
	case older.ownLineage() != newer.ownLineage(), newer.Removal && older.Lineage != newer.Lineage: // a mirror removes only its own
		return Beside
	case newer.Piped && (older.Size == nil || newer.Size == nil || *newer.Size < *older.Size):
		return ForAWhile
	case k.GetVersions() > 0:
		return AsVersion
	case newer.Spares:
		return AsBase
	}
	return NotKept
}

// MayBeEditOf reports whether the object may be what became of f when someone saved it anew, which leaves no
// trace of its generation.
func (o *Object) MayBeEditOf(f *File) bool {
	return o.GetEdited() != 0 && o.Key == nil && o.Edited > f.Key.Created.AsTime().UnixNano()
}

// UploadID returns the id under which the ledger records an upload. If that is at a kept name, the id includes the name.
func UploadID(keptAs, id string) string {
	if keptAs == "" {
		return id
	}
	return keptAs + "\x00" + id
}

// UploadAt is the inverse of UploadID, for an upload of the given path's generation.
func UploadAt(path, recorded string) (name, id string) {
	if name, id, kept := strings.Cut(recorded, "\x00"); kept {
		return name, id
	}
	return path, recorded
}
