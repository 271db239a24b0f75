package source

import (
	"context"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"

	"chunkline/source/chunk"
	"chunkline/source/internal/transfer"
)

func TestWaitingForReceiptsIsNotSilent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log strings.Builder
		w := newWaiter(nil, &results{}, slog.New(slog.NewTextHandler(&log, nil)))
		for _, g := range []chunk.Generation{{Path: "b", ID: "1"}, {Path: "a", ID: "2"}} {
			w.begun(g)
			w.handleOutcome(transfer.Outcome{Generation: g})
		}
		w.begun(chunk.Generation{Path: "still being sent", ID: "3"})
		ctx, cancel := context.WithTimeout(t.Context(), remindEvery*5/2)
		defer cancel()
		if err := w.wait(ctx); err == nil {
			t.Error("the wait ended well without a receipt")
		}
		for _, want := range []string{"still waiting for receipts", "chunkline status", "files=2 first=a"} {
			if strings.Count(log.String(), want) != 2 {
				t.Errorf("want %q twice in:\n%s", want, &log)
			}
		}
	})
}
