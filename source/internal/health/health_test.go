package health

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestHealthCheckIgnoresABlipAndReportsAFailureOrAHangInTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var failing, hanging atomic.Bool
		var reported atomic.Pointer[[]string]
		release := make(chan struct{})
		check := &healthCheck{grace: kafkaGrace, hung: errNoBroker, probe: func(context.Context) error {
			if hanging.Load() {
				<-release
			}
			if failing.Load() {
				return errors.New("refused")
			}
			return nil
		}}
		m := &Monitor{log: slog.New(slog.DiscardHandler), checks: []*healthCheck{check}, onProblems: func(p []string) { reported.Store(&p) }}
		go m.follow(t.Context(), check)
		after := func(d time.Duration, want ...string) {
			t.Helper()
			time.Sleep(d)
			synctest.Wait()
			if got := *reported.Load(); !slices.Equal(got, want) {
				t.Fatalf("the problems are %q, want %q", got, want)
			}
		}
		after(time.Second)
		failing.Store(true)
		after(kafkaGrace - time.Second)
		after(15*time.Second, "refused")
		failing.Store(false)
		after(2 * recheckEvery)
		hanging.Store(true)
		after(25*time.Second, errNoBroker.Error())
		close(release)
		after(2 * recheckEvery)
	})
}
