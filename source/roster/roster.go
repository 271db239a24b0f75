package roster

import "slices"

// Access says whether the roster's topic could be read.
type Access uint8

const (
	// Unknown means that Kafka has not answered yet.
	Unknown Access = iota
	// Read means that the topic has been read to its end.
	Read
	// NoTopic means that there is no such topic, as before the first pipeline of this release has started.
	NoTopic
	// Denied means that Kafka does not allow this client to read the topic, or to learn whether it exists.
	Denied
)

// Roster is all that a reader knows of a chunk topic's sites. Its slices are shared, and must not be changed.
type Roster struct {
	Access Access
	// Incarnation is the Kafka id of the roster's own topic, which changes if that is recreated.
	Incarnation string
	// Sites are in the order of their ids. Unless Access is Read, they are those that the reader knew before.
	Sites []Entry
	// Signed is set if the reader has a trust file. Sites then has only the entries that Trusted's keys have signed.
	Signed bool
	// Trusted are the sites in the trust file, in the order of their ids, whether or not they have an entry.
	Trusted []Trusted
}

// Trusted is a site as a trust file names it.
type Trusted struct{ Site, Name string }

// Site returns the entry with that id, or nil.
func (r *Roster) Site(id string) *Entry {
	if i := slices.IndexFunc(r.Sites, func(e Entry) bool { return e.Site == id }); i >= 0 {
		return &r.Sites[i]
	}
	return nil
}
