package producer

import (
	"io"
	"log/slog"
	"net"
	"testing"
	"testing/synctest"
	"time"

	"chunkline/source/timetable"
)

func TestALimitChangesWithinARequest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		entry := func(after time.Duration, limit int64) timetable.Entry {
			at := began.Add(after)
			return timetable.Entry{Day: at.Weekday(), Hour: at.Hour(), Minute: at.Minute(), Limit: limit}
		}
		near, far := net.Pipe()
		defer near.Close()
		go io.Copy(io.Discard, far) //nolint:errcheck // it ends with the pipe
		table := timetable.Table{entry(0, 10_000), entry(time.Minute, 20_000), entry(3*time.Minute, 0)}
		c := &conn{Conn: near, ctx: t.Context(), link: newLink(mib), limiter: NewLimiter(table, slog.New(slog.DiscardHandler)), timeout: time.Second}
		for _, step := range []struct {
			bytes int
			end   time.Duration
		}{{60*10_000 + 30*20_000, 90 * time.Second}, {8 << 20, 3 * time.Minute}} {
			if _, err := c.Write(make([]byte, step.bytes)); err != nil || time.Since(began).Round(time.Second) != step.end {
				t.Errorf("%d bytes were written after %s (error: %v), want %s", step.bytes, time.Since(began), err, step.end)
			}
		}
	})
}
