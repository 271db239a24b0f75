package admin

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"chunkline/coordinator/api"
)

// electing returns a client of a coordinator that has no leader when it is first asked.
func electing(t *testing.T) *api.Client {
	var asked atomic.Bool
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		members := api.Cluster{Members: []api.Member{{ID: "c1"}}}
		if asked.Swap(true) {
			members.Leader = "c1"
		}
		w.Header().Set("Content-Type", "application/json")
		if err := json.NewEncoder(w).Encode(members); err != nil {
			t.Error(err)
		}
	}))
	t.Cleanup(server.Close)
	client, err := api.NewClient([]string{server.URL})
	if err != nil {
		t.Fatal(err)
	}
	return client
}

func TestChangeIsRetriedUntilItSucceedsIsRefusedOrTimesOut(t *testing.T) {
	unavailable := &api.Error{Status: http.StatusServiceUnavailable, Message: "busy"}
	for _, c := range []struct {
		answers []error // when these are used up, the change hangs
		want    string
	}{
		{[]error{unavailable, nil}, "<nil>"},
		{[]error{unavailable, api.Errorf(http.StatusConflict, "no")}, api.Errorf(http.StatusConflict, "no").Error()},
		{[]error{unavailable}, "gave up: " + unavailable.Error()},
	} {
		parent, expire := context.WithCancel(t.Context())
		var change Change[api.Cluster] = func(ctx context.Context, _ *api.Client, before api.Cluster) (_ api.Cluster, err error) {
			if before.Leader == "" {
				t.Error("the change was tried without a leader")
			}
			if len(c.answers) == 0 {
				if _, limited := ctx.Deadline(); !limited {
					t.Error("a change that hangs is given no deadline")
				}
				expire()
				return before, ctx.Err()
			}
			err, c.answers = c.answers[0], c.answers[1:]
			return before, err
		}
		_, err := change.Apply(parent, electing(t), slog.New(slog.DiscardHandler), time.Minute)
		expire()
		if fmt.Sprint(err) != c.want || len(c.answers) > 0 {
			t.Errorf("got %v with %d answers left, want %s", err, len(c.answers), c.want)
		}
	}
}
