package ledger_test

import (
	"slices"
	"testing"

	"chunkline/coordinator/api"
	"chunkline/coordinator/api/wire"
	"chunkline/coordinator/internal/ledger"
	"chunkline/source/chunk"
)

func TestListingNewestFirstPagesThroughEveryKindOfPath(t *testing.T) {
	a := newActor(t)
	a.play("file c/1 a", "w whole c/1 0 a", "w write")
	for _, path := range []string{"cafe\u0301", "z", "b", "caf\u00e9s", "y"} {
		a.play("pass 1s", "file "+path+"/1 ab", "w segment "+path+"/1 0 a")
	}
	a.play("pass 1s")
	z, _ := a.ledger.File("z")
	key := wire.NewKey(chunk.Generation{Path: "z", Created: z.Created, ID: z.ID})
	a.apply("", &wire.Op{Kind: &wire.Op_Cancel{Cancel: &wire.Cancel{Key: key}}})
	for q, want := range map[api.Query][]string{
		{}:                      {"z", "y", "caf\u00e9s", "b", "cafe\u0301", "c"},
		{State: api.Failed}:     {"z"},
		{State: api.Published}:  {"c"},
		{State: api.Receiving}:  {"y", "caf\u00e9s", "b", "cafe\u0301"},
		{Prefix: "c"}:           {"caf\u00e9s", "cafe\u0301", "c"},
		{Contains: "F\u00c9"}:   {"caf\u00e9s", "cafe\u0301"},
		{Contains: "fe\u0301s"}: {"caf\u00e9s"},
	} {
		var got []string
		for q.Newest, q.Count, q.Limit = true, true, 2; ; {
			page := list(a.ledger, q)
			for _, g := range page.Files {
				got = append(got, g.Path)
			}
			if *page.Total != int64(len(want)) || page.TotalIsPartial {
				t.Errorf("%+v counts %d, want %d", q, *page.Total, len(want))
			}
			if q.After = page.Next; q.After == "" {
				break
			}
		}
		if !slices.Equal(got, want) {
			t.Errorf("%+v lists %q, want %q", q, got, want)
		}
	}
	if ledger.CheckQuery(api.Query{Newest: true, After: "a/path"}) == nil {
		t.Error("a cursor of the other order is accepted")
	}
}
