package scan

import (
	"maps"
	"time"

	"chunkline/source/internal/model"
)

// maxMoves bounds the renames whose second half is awaited. It never comes for a name that leaves the tree.
const maxMoves = 1024

// closings is what notifications have shown of the writing of files. It serves where the system cannot be asked
// whether a file has a writer. The zero value knows nothing.
type closings struct {
	names map[string]closing
	moves map[uint32]closing // by cookie
}

// closing is the last thing that happened to a name, which is opCreate, opWrite or opClose, or opOther if nothing
// is known. A directory's holds for the files below it that have none of their own.
type closing struct {
	op operation
	at int64 // in nanoseconds since 1970
}

// note takes a notification. A file or directory that is renamed into place, from outside the tree or from a name
// that is not sent, counts as closed unless it was seen to be open, since that is how programs hand a file over.
// Any other rename, such as a log's rotation, proves nothing.
func (s *closings) note(c change, files Tree) {
	if s.names == nil {
		s.names, s.moves = map[string]closing{}, map[uint32]closing{}
	}
	handedOver := closing{opClose, time.Now().UnixNano()}
	switch c.op {
	case opCreate, opWrite, opClose:
		if !c.isDir {
			s.names[c.name] = closing{c.op, handedOver.at}
		}
	case opRemove:
		delete(s.names, c.name)
	case opMoveFrom:
		last, seen := s.names[c.name]
		if !seen && !files.Takes(c.name, c.isDir) {
			last = handedOver
		}
		if len(s.moves) >= maxMoves {
			clear(s.moves)
		}
		s.moves[c.cookie] = last
		if delete(s.names, c.name); c.isDir {
			maps.DeleteFunc(s.names, func(name string, _ closing) bool { return within(name, c.name) })
			if files.Takes(c.name, true) { // what was known of its files is gone, and must not be guessed
				s.moves[c.cookie] = closing{}
			}
		}
	case opMoveTo:
		last, fromWithin := s.moves[c.cookie]
		if delete(s.moves, c.cookie); !fromWithin {
			last = handedOver
		}
		s.names[c.name] = last
	}
}

func (s *closings) writers(f model.File) model.Writers {
	last, seen := s.names[f.Name]
	for name := f.Name; !seen && name != "."; {
		name = model.Parent(name)
		last, seen = s.names[name]
	}
	switch {
	case last.op == opWrite, last.op == opCreate && f.Version.Size == 0: // a file that is created full is a new link
		return model.WritersOpen
	case last.op == opOther:
		return model.WritersUnknown
	case min(f.Version.ModTime().UnixNano(), f.Version.Changed) > last.at: // written unseen, as by another machine
		return model.WritersUnknown
	}
	return model.WritersNone
}
