package plantest

import (
	"slices"
	"strconv"

	"chunkline/source/internal/model"
)

// The ways in which a file can leave its name.
const (
	Rotated  = model.Rotated
	Renamed  = model.Renamed
	Unlinked = model.Unlinked
)

// departed is a file that has left its name.
type departed struct {
	*File
	name string
	how  model.Leaving
	held bool // otherwise only a Trace finds it
}

func (d *departed) via() string { return strconv.FormatUint(d.Version.Inode, 10) }

// Rotate takes a file from its name, and returns it for its writer to append to. A running watcher with
// Options.FollowLogs holds it. Otherwise, and after a restart, a Trace finds it if it was Rotated.
func (s *Sender) Rotate(name string, how model.Leaving) *File {
	f := s.Files[name]
	s.counter++
	f.Version.Changed = s.counter
	s.Remove(name)
	s.departed = append(s.departed, &departed{f, name, how, s.opts.FollowLogs})
	return f
}

// Append adds to a file, which may have left its name.
func (s *Sender) Append(f *File, more []byte) { s.change(f, append(slices.Clip(f.Content), more...)) }

// at returns the file that a description stands for, or nil.
func (s *Sender) at(f model.File) *File {
	if i := slices.IndexFunc(s.departed, func(d *departed) bool { return d.via() == f.Via }); i >= 0 {
		return s.departed[i].File
	}
	return s.Files[f.Name]
}

func (s *Sender) heldAt(name string) []*departed {
	return slices.DeleteFunc(slices.Clone(s.departed), func(d *departed) bool { return d.name != name || !d.held })
}

// oldest returns the first held file that has left the name of o, or else o.
func (s *Sender) oldest(o model.Observation) model.Observation {
	held := s.heldAt(o.File.Name)
	if len(held) == 0 {
		return o
	}
	followed := o.File.Version.Size > 0 || slices.ContainsFunc(held[1:], func(d *departed) bool { return d.Version.Size > 0 })
	o.File.Version, o.File.Via = held[0].Version, held[0].via()
	return model.Observation{File: o.File, Writers: held[0].Writers, Departure: model.Departure{How: held[0].how, Followed: followed, Queued: len(held) > 1}}
}

func (s *Sender) trace(next model.File) {
	first := slices.IndexFunc(s.departed, func(d *departed) bool { return d.name == next.Name && (d.held || d.how == Rotated) })
	if first >= 0 && s.Journal[next.Path].ID != "" {
		s.departed[first].held = true
	}
	s.Planner.Traced(s.Now, next)
}

func (s *Sender) release(f model.File) {
	s.departed = slices.DeleteFunc(s.departed, func(d *departed) bool { return d.via() == f.Via })
}
