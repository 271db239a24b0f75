package admin

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	shared "chunkline/source/kafka"
	"chunkline/source/roster"
)

// Sites is how the sites and senders of some topics stand, and what --json prints.
type Sites struct {
	// OK is set if there are no Problems.
	OK bool `json:"ok"`
	// Problems has a sentence for each thing that needs an operator.
	Problems []string `json:"problems"`
	Sites    []Site   `json:"sites"`
	Senders  []Sender `json:"senders"`
}

// Liveness is whether a site or a sender is heard.
type Liveness string

// The kinds of liveness.
const (
	Running Liveness = "running"
	Stopped Liveness = "stopped" // it was told to
	Silent  Liveness = "silent"
	// Unheard is a sender that only sites which are behind or not running have heard.
	Unheard Liveness = "unknown"
)

// Site is one site's standing with one topic.
type Site struct {
	Topic     string    `json:"topic"`
	ID        string    `json:"id"`
	Group     string    `json:"group"`
	Dest      string    `json:"dest"`
	State     Liveness  `json:"state"`
	LastHeard time.Time `json:"last_heard"`
	CaughtUp  bool      `json:"caught_up"`
	// Behind is in records.
	Behind     int64 `json:"behind"`
	Unfinished int64 `json:"unfinished"`
	// Owed is how many files its senders have said that it lacks, and can no longer get from Kafka.
	Owed     int64    `json:"owed"`
	Include  []string `json:"include,omitempty"`
	Exclude  []string `json:"exclude,omitempty"`
	Problems []string `json:"problems"`
	// Mirrors has the manifest that it has applied of each mirror, and what it lacks of the newest.
	Mirrors []roster.Mirror `json:"mirrors,omitempty"`
	// Key is the id of the key that has signed its entry.
	Key string `json:"key,omitempty"`
}

// Sender is a sender of one topic, as the site that heard it last describes it.
type Sender struct {
	Topic         string    `json:"topic"`
	Name          string    `json:"name"`
	ID            string    `json:"id"`
	State         Liveness  `json:"state"`
	LastHeartbeat time.Time `json:"last_heartbeat"`
	Backlog       int64     `json:"backlog"`
	BacklogBytes  int64     `json:"backlog_bytes"`
}

// chunkLog is where a chunk topic ends now.
type chunkLog struct {
	id   string
	ends map[shared.PartitionID]int64
}

// behind counts the records that a site which is not running has not read.
func (l *chunkLog) behind(e *roster.Entry) (records int64) {
	for id, end := range l.ends {
		if p, _ := e.Partition(id.Number); e.TopicID == l.id {
			end -= p.Read
		}
		records += max(0, end)
	}
	return records
}

// add takes one topic's roster. log may be nil.
func (s *Sites) add(topic string, entries []roster.Entry, log *chunkLog, now time.Time) {
	if len(entries) == 0 {
		s.problemf("no site reads topic %s", topic)
	}
	entries = slices.SortedStableFunc(slices.Values(entries), func(a, b roster.Entry) int { return cmp.Compare(a.Group, b.Group) })
	for _, e := range entries {
		site := siteOf(&e, log, now)
		if site.State != Running {
			s.problemf("site %s is %s, and --after waits for it; start it, or run: chunkline sites forget %s --topic %s", e.Group, site.State, e.Site, topic)
		}
		for _, problem := range e.Problems {
			s.problemf("site %s: %s", e.Group, problem)
		}
		s.Sites = append(s.Sites, site)
	}
	for _, sender := range sendersOf(topic, entries, now) {
		if sender.State == Silent {
			s.problemf("sender %s has gone silent", sender.Name)
		}
		s.Senders = append(s.Senders, sender)
	}
}

func (s *Sites) problemf(format string, args ...any) {
	if problem := fmt.Sprintf(format, args...); !slices.Contains(s.Problems, problem) {
		s.Problems = append(s.Problems, problem)
	}
}

func siteOf(e *roster.Entry, log *chunkLog, now time.Time) Site {
	site := Site{
		Topic: e.Topic, ID: e.Site, Group: e.Group, Dest: e.Dest, State: Running, LastHeard: e.LastHeard().UTC(), CaughtUp: e.CaughtUp,
		Behind: e.Behind(), Unfinished: e.Unfinished, Include: e.Include, Exclude: e.Exclude, Problems: append([]string{}, e.Problems...), Key: e.Key,
		Mirrors: e.Mirrors,
	}
	for _, sender := range e.Senders {
		site.Owed += sender.Owed
	}
	if e.Live(now) {
		return site
	}
	if site.State, site.CaughtUp = Silent, false; e.Stopped {
		site.State = Stopped
	}
	if log != nil {
		site.Behind = log.behind(e)
	}
	return site
}

// sendersOf merges what the sites have heard. Only a running site can tell that a sender is silent, and only one that
// has read the sender's latest heartbeat.
func sendersOf(topic string, entries []roster.Entry, now time.Time) (senders []Sender) {
	index := map[[2]string]int{}
	for _, e := range entries {
		for _, heard := range e.Senders {
			sender := Sender{topic, heard.Name, heard.ID, Unheard, heard.Heard.UTC(), heard.Backlog, heard.BacklogBytes}
			switch {
			case heard.Stopped:
				sender.State = Stopped
			case heard.Silent && e.Live(now):
				sender.State = Silent
			case e.CaughtUp && e.Live(now), now.Sub(heard.Heard) < roster.SilentAfter:
				sender.State = Running
			}
			key := [2]string{heard.Name, heard.ID}
			if i, known := index[key]; !known {
				index[key], senders = len(senders), append(senders, sender)
			} else if order := sender.LastHeartbeat.Compare(senders[i].LastHeartbeat); order > 0 || order == 0 && (senders[i].State == Unheard || sender.State == Silent) {
				senders[i] = sender
			}
		}
	}
	slices.SortStableFunc(senders, func(a, b Sender) int { return cmp.Compare(a.Name, b.Name) })
	return senders
}
