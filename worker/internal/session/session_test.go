package session

import (
	"log/slog"
	"testing"

	"chunkline/coordinator/api/wire"
	"chunkline/source/roster"
	"chunkline/worker/internal/job"
)

func TestAnUnreadableRosterEntryHoldsUpNoOther(t *testing.T) {
	entry, err := roster.Encode(roster.Entry{Site: "north", Group: "g", Topic: "t"})
	if err != nil {
		t.Fatal(err)
	}
	var offered []roster.Entry
	s := &Session{Env: &job.Env{Log: slog.New(slog.DiscardHandler)}, OfferEntry: func(e roster.Entry) { offered = append(offered, e) }}
	s.offerEntries(&wire.Roster{Made: 7, Entries: [][]byte{[]byte("{"), entry}})
	s.offerEntries(nil)
	if len(offered) != 1 || offered[0].Site != "north" || s.rosterMade != 7 {
		t.Errorf("%+v was offered, and the next heartbeat acknowledges %d", offered, s.rosterMade)
	}
}
