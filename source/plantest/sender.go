// Package plantest drives the sender's real planner over files and a journal in memory, for transcripts and
// simulations. It is deterministic, and its caller supplies the time, the changes to files, Kafka and the pipelines.
//
// A caller changes files with Write and Remove, has them noticed with Scan or Notify, and calls Tick as time passes.
// What the planner wants sent appears in Sending. The caller ends each of those with Finish, and passes the
// pipelines' events to Receipt. Start stands for a crash and a restart, which only the files and the journal outlast.
//
// For sites to be sent what they are owed, the caller also calls SetRoster, and Transfer.Wrote for each record. A
// heartbeat is Actions.Beat, and at the sender's end Planner.LastBeat. mirror.go has what Options.Mirror adds.
package plantest

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"chunkline/source/chunk"
	"chunkline/source/event"
	"chunkline/source/internal/model"
	"chunkline/source/internal/plan"
	"chunkline/source/roster"
)

// These are the planner's own types, for callers that cannot import its package.
type (
	// Options is a planner's settings.
	Options = plan.Options
	// Actions is what a planner asks for.
	Actions = plan.Actions
	// Entry is the journal's newest generation of a path.
	Entry = model.Entry
)

// The values of Options.Skip, which are those of `send`, `send --changed` and `watch`.
const (
	SkipNothing   = plan.SkipNothing
	SkipPublished = plan.SkipPublished
	SkipSent      = plan.SkipSent
)

// MarkerName is the base name of markers, if Options.Markers is set.
const MarkerName = "_SUCCESS"

// File is a simulated file. Its path is its name, below Options.Prefix.
type File struct {
	Content []byte
	Version model.Version
	Writers model.Writers
	Err     error // why it cannot be sent, as a scan finds
}

// Transfer is a generation that is being sent.
type Transfer struct {
	Entry   Entry
	Content []byte // as it was when the transfer began
	// Asks means that only the last chunk goes, to request the receipt again. Resumes means that the generation
	// was begun before.
	Asks, Resumes bool
	// To and Resend are for the records' headers. A marker's last chunk also has Entry.Folder.Header().
	To     []string
	Resend int64

	file model.File
}

// Sender is a planner with its files and its journal.
type Sender struct {
	Now     time.Time
	Files   map[string]*File
	Journal map[string]Entry
	Sending []*Transfer
	Planner *plan.Planner
	// TopicID is in the form of a roster's entry. Set it before Start, and change it with RecreateTopic.
	TopicID string

	// NewID, if set, gives each generation its id. OnActions, if set, is told of actions before they are carried out.
	NewID     func() string
	OnActions func(Actions)
	// OnRemove, if set, is told of each file that the planner has had removed, and of its entry at that moment.
	OnRemove func(name string, content []byte, e Entry)

	// Tree must be set for Options.Mirror.
	Tree *Tree

	opts      Options
	roster    roster.Roster
	sites     model.Sites // as the journal has them
	verifying []plan.Verify
	departed  []*departed // the oldest first
	counter   int64       // for inodes, change times and ids
}

// New returns a sender without files, which has yet to be started.
func New(now time.Time) *Sender {
	return &Sender{Now: now, Files: map[string]*File{}, Journal: map[string]Entry{}}
}

// Start makes a new planner, and drops whatever the last one had under way.
func (s *Sender) Start(opts Options) {
	if opts.Root = "."; opts.Remove && opts.Lineages == model.NoLineages {
		opts.Lineages = LineagePerFile
	}
	opts.Sites = s.sites
	s.opts, s.Planner, s.Sending, s.verifying = opts, plan.New(s.Now, opts), nil, nil
	for _, d := range s.departed {
		d.held = false
	}
	if s.roster.Access != roster.Unknown {
		s.SetRoster(s.roster)
	}
	if opts.Mirror {
		s.Tree.open(opts.Prefix)
	}
	for _, sent := range slices.Sorted(maps.Keys(s.Journal)) {
		if e := s.Journal[sent]; e.State == model.Sending && !opts.Once && !chunk.IsManifest(sent) {
			s.Planner.Resume(s.Now, s.observe(s.fileAt(sent).Name, false), &e)
		}
	}
	s.Settle()
}

// Write creates a file, or changes it in place. To replace one, call Remove first.
func (s *Sender) Write(name string, content []byte) {
	if s.Files[name] == nil {
		s.Files[name] = &File{Version: model.Version{Inode: uint64(s.counter + 1)}, Writers: model.WritersNone}
	}
	s.change(s.Files[name], content)
}

func (s *Sender) change(f *File, content []byte) {
	s.counter++
	f.Content, f.Version.Size = content, int64(len(content))
	f.Version.Seconds, f.Version.Nanos, f.Version.Changed = s.Now.Unix(), s.counter, s.counter
}

// Remove deletes a file, as another program would.
func (s *Sender) Remove(name string) { delete(s.Files, name) }

// Notify has the planner observe one name.
func (s *Sender) Notify(name string) {
	s.Planner.Observe(s.Now, s.observe(name, false))
	s.Settle()
}

// Scan has the planner observe every file, and returns how many have long been waiting. A run scans only once.
func (s *Sender) Scan() (waiting int) {
	if s.opts.Mirror {
		s.beginPass(s.Planner.BeginPass())
		return s.continuePass()
	}
	for _, name := range slices.Sorted(maps.Keys(s.Files)) {
		s.Notify(name)
	}
	for _, d := range slices.Clone(s.departed) {
		s.Notify(d.name)
	}
	waiting = s.Planner.EndScan(s.Now)
	s.Settle()
	return waiting
}

// Tick moves the time on, and does the verifications and removals that were asked for before.
func (s *Sender) Tick(now time.Time) {
	s.Now = now
	verifying := s.verifying
	s.verifying = nil
	for _, v := range verifying {
		s.Planner.Verified(now, s.verify(v), s.Journal[v.File.Path])
		s.Settle()
	}
	s.Planner.Tick(now, true)
	s.Settle()
	s.continuePass()
}

// Receipt passes on an event.
func (s *Sender) Receipt(ev event.Event) {
	s.Planner.Receipt(s.Now, &ev, s.fileAt(ev.Data.Path), s.Journal[ev.Data.Path])
	s.Settle()
}

// ErrInterrupted is for Finish, and says that the connection to Kafka has ended, so that the transfer is resumed.
var ErrInterrupted = errors.New("the session has ended")

// Changed reports whether a transfer's file is no longer the version that is being sent. A real sender then sends
// no last chunk, and cancels the generation.
func (s *Sender) Changed(t *Transfer) bool {
	f := s.at(t.file)
	if f != nil && t.file.Unsettled && f.Version.Inode == t.file.Version.Inode && len(f.Content) > len(t.Content) {
		return !bytes.HasPrefix(f.Content, t.Content)
	}
	return f == nil || !f.Version.EqualExceptCtime(t.file.Version) || !bytes.Equal(f.Content, t.Content) ||
		(t.Asks || t.To != nil) && t.Entry.SHA256 != nil && !bytes.Equal(sum(f.Content), t.Entry.SHA256)
}

// Finish ends a transfer. If err is nil and the file has not Changed, Kafka has all of it.
func (s *Sender) Finish(t *Transfer, err error) {
	s.Sending = slices.DeleteFunc(s.Sending, func(other *Transfer) bool { return other == t })
	if err == nil && s.Changed(t) {
		err = model.ErrChanged
	}
	o := model.Outcome{File: t.file, Entry: t.Entry, Err: err, Interrupted: errors.Is(err, ErrInterrupted), ReceiptRequested: t.Asks}
	if o.Entry.State, o.Entry.Updated = model.Cancelled, s.Now; err == nil {
		o.Entry.State, o.Entry.SHA256, o.Entry.Writer = model.Sent, sum(t.Content), s.at(t.file).Writers == model.WritersOpen
		if o.Entry.InMirror() {
			o.Entry.CRC = chunk.Checksum(t.Content)
		}
	}
	if t.Resend != 0 {
		o.Resent = &model.Resend{Number: t.Resend, TopicID: s.TopicID, Span: t.Entry.Span}
	}
	if t.To != nil {
		o.Entry = s.Journal[t.file.Path]
	} else if !o.Interrupted && !t.Asks {
		s.Journal[t.file.Path] = o.Entry
	}
	s.Planner.Sent(s.Now, o)
	s.Settle()
}

// Settle carries out the planner's actions until there are none.
func (s *Sender) Settle() {
	for a := s.Planner.Take(); !a.Empty(); a = s.Planner.Take() {
		if s.OnActions != nil {
			s.OnActions(a)
		}
		for _, save := range a.Save {
			if !s.opts.DryRun {
				s.Journal[save.Entry.Path] = save.Apply(s.Journal[save.Entry.Path])
			}
		}
		for _, f := range a.Release {
			s.release(f)
		}
		if a.Sites != nil {
			s.sites = *a.Sites
		}
		for _, i := range a.Inspect {
			s.inspect(i)
		}
		for _, dir := range a.List {
			s.list(dir)
		}
		for _, marker := range a.Survey {
			s.survey(marker)
		}
		for _, ev := range a.Replay {
			if after := s.Planner.Receipt(s.Now, &ev, s.fileAt(ev.Data.Path), s.Journal[ev.Data.Path]); !s.opts.Once && after.Path != "" {
				s.Journal[after.Path] = after // for the next event of this batch
			}
		}
		if s.opts.Mirror {
			must(s.Tree.mirror.Begin(a.Send))
		}
		for _, f := range a.Send {
			s.begin(f)
		}
		s.verifying = append(s.verifying, a.Verify...)
		for _, f := range a.Trace {
			s.trace(f)
		}
		for _, w := range a.Want {
			s.want(w)
		}
		s.beginPass(a.Stocktake)
	}
}

func (s *Sender) observe(name string, writers bool) model.Observation {
	o := model.Observation{File: s.file(name), Absent: s.Files[name] == nil, IsMarker: s.opts.Markers && path.Base(name) == MarkerName}
	if f := s.Files[name]; f != nil {
		if o.File.Version, o.Err = f.Version, f.Err; writers {
			o.Writers, o.Invisible = f.Writers, errors.New("it is simulated")
		}
	}
	return s.oldest(o)
}

func (s *Sender) inspect(i plan.Inspect) {
	o, e := s.observe(i.File.Name, i.Writers), s.Journal[s.file(i.File.Name).Path]
	if !i.Stat && o.File.Via == "" || s.opts.Once && (o.Absent || o.Err != nil) {
		o.File.Version, o.Absent, o.Err = i.File.Version, false, nil
	}
	o.File.Marker, o.File.Follows = i.File.Marker, i.File.Follows
	s.Planner.Inspected(s.Now, o, &e)
}

func (s *Sender) list(dir string) {
	below := func(name string) bool { return dir == "." || strings.HasPrefix(name, dir+"/") }
	var found []model.Observation
	for _, name := range slices.Sorted(maps.Keys(s.Files)) {
		if below(name) {
			found = append(found, s.observe(name, true))
		}
	}
	var newest time.Time
	for name, e := range s.Journal {
		if below(name) && name != path.Join(dir, MarkerName) && e.Created.After(newest) {
			newest = e.Created
		}
	}
	s.Planner.Listed(s.Now, dir, found, newest)
}

// begin does what package transfer does with a file: it requests a receipt, resumes, or journals a new generation.
func (s *Sender) begin(f model.File) {
	old := s.Journal[f.Path]
	t := &Transfer{Entry: old, file: f}
	if local := s.at(f); local != nil {
		t.Content = local.Content[:min(f.Version.Size, local.Version.Size)]
	}
	if f.To != nil {
		s.beginAgain(t)
		return
	}
	same := !old.Elsewhere && old.FileVersion == f.Version && (!f.Marker || old.Marks(f)) && !old.Misdated(s.Now) &&
		(old.Base == nil || f.Via == "") && (!s.opts.Mirror || old.Created.After(f.Follows))
	t.Asks, t.Resumes = same && old.State == model.Sent && !s.opts.Once, same && old.State == model.Sending
	if !t.Asks && !t.Resumes {
		s.counter++
		t.Entry = Entry{
			Path: f.Path, ID: fmt.Sprint("g", s.counter), State: model.Sending, Updated: s.Now, FileVersion: f.Version,
			Unsettled: f.Unsettled, Closed: f.Closed, Marker: f.Marker, Meta: s.opts.Meta, Hashed: s.opts.Delta, TopicID: s.TopicID,
		}
		if s.NewID != nil {
			t.Entry.ID = s.NewID()
		}
		if t.Entry.DateAfter(&old, s.Now); f.Marker && !t.Entry.Marks(f) {
			t.Entry.Created = f.Follows.Add(time.Nanosecond)
		}
		t.Entry.Descend(&old, checkGrowth(f, t.Content, &old), s.opts.Lineages)
		if s.opts.Delta && f.Via == "" {
			t.Entry.Base = old.NextBase()
		}
		if s.opts.Mirror {
			s.joinMirror(t)
		}
		if old.FileVersion == f.Version {
			t.Entry.Resends = old.Resends
		}
	}
	if t.Entry.Folder = f.Folder; s.opts.DryRun {
		s.Planner.Sent(s.Now, model.Outcome{File: f, Entry: t.Entry})
		return
	}
	s.Journal[f.Path], s.Sending = t.Entry, append(s.Sending, t)
	if s.opts.Once {
		s.Planner.Begun(s.Now, f, t.Entry.Generation())
	}
}

func (s *Sender) verify(v plan.Verify) plan.Finding {
	found, f := plan.Finding{Verify: v}, s.at(v.File)
	switch {
	case f == nil:
		found.Err = fs.ErrNotExist
	case !f.Version.EqualExceptCtime(v.File.Version), v.SHA256 != nil && !bytes.Equal(sum(f.Content), v.SHA256), v.SHA256 == nil && v.HadWriter:
		found.Differs, found.Err = true, model.ErrChanged
	default:
		found.Same, found.Writer, found.File.Version = true, f.Writers == model.WritersOpen, f.Version
		found.Removed = v.Remove && !found.Writer
	}
	if found.Removed {
		if s.Remove(v.File.Name); s.OnRemove != nil {
			s.OnRemove(v.File.Name, f.Content, s.Journal[v.File.Path])
		}
	}
	return found
}

func sum(content []byte) []byte {
	hash := sha256.Sum256(content)
	return hash[:]
}
