package model

// Departure is what is known of a file that has left its name, and that a watcher still holds.
type Departure struct {
	How Leaving
	// Followed means that a later file of the name has content, and Queued that one has left the name too.
	Followed, Queued bool
}

// Leaving is how a file has left its name.
type Leaving uint8

// The ways.
const (
	Rotated  Leaving = iota + 1 // to a rotated name, or to any that is not sent
	Renamed                     // to another name, under which it is sent
	Unlinked                    // which it also is by a rename over it
)

// Readable returns the name by which the file is opened.
func (f File) Readable() string {
	if f.Via != "" {
		return f.Via
	}
	return f.Local()
}
