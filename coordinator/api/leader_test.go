package api_test

import (
	"context"
	"encoding/json"
	"net/http"
	"testing"
	"time"

	"chunkline/coordinator/api"
	"chunkline/coordinator/api/wire"
)

// member answers a heartbeat with its own name.
type member struct {
	wire.UnimplementedWorkerServiceHandler
	name string
}

func (member) Submit(context.Context, *wire.Submission) (*wire.Reply, error) {
	return &wire.Reply{Epoch: "e", Results: []*wire.Result{{Terms: &wire.Terms{Epoch: "e", Lease: int64(time.Minute)}}}}, nil
}

func (m member) Heartbeat(context.Context, *wire.Beat) (*wire.BeatReply, error) {
	return &wire.BeatReply{Terms: &wire.Terms{Cluster: m.name}}, nil
}

func serveMember(t *testing.T, name string) *mock {
	_, calls := wire.NewWorkerServiceHandler(member{name: name})
	return serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if name != "leader" {
			w.Header().Set("Chunkline-Forwarded", name)
		}
		if r.Method != http.MethodGet {
			calls.ServeHTTP(w, r)
		} else if err := json.NewEncoder(w).Encode(api.Status{Leader: "leader"}); err != nil {
			t.Error(err)
		}
	}))
}

func TestALinkMovesToTheLeader(t *testing.T) {
	link := join(t, serveMember(t, "first"), down(t), serveMember(t, "second"), serveMember(t, "leader"))
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(time.Millisecond) {
		switch name := must(link.Heartbeat(t.Context(), &wire.Beat{}))(t).Terms.Cluster; {
		case name == "leader":
			return
		case name != "first" || time.Now().After(deadline):
			t.Fatalf("the link is at the %s node", name)
		}
	}
}
