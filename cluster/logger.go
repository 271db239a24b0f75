package cluster

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
)

// logRepeatInterval is how long a repeated warning is suppressed. While a peer is down, Raft logs the same few
// warnings many times a second.
const logRepeatInterval = 30 * time.Second

func newRaftLogger(c Config) hclog.Logger {
	logger := hclog.NewInterceptLogger(&hclog.LoggerOptions{Output: io.Discard, Level: hclog.Off})
	sink := &logSink{log: c.Log, warnFrom: hclog.Warn, logged: map[string]time.Time{}}
	if c.Alone {
		sink.warnFrom = hclog.Error
	}
	logger.RegisterSink(sink)
	return logger
}

type logSink struct {
	log      *slog.Logger
	warnFrom hclog.Level
	mu       sync.Mutex
	logged   map[string]time.Time
}

func (s *logSink) Accept(_ string, from hclog.Level, message string, args ...any) {
	level := slog.LevelDebug
	if from >= s.warnFrom && s.shouldWarn(message) {
		level = slog.LevelWarn
	}
	if !s.log.Enabled(context.Background(), level) {
		return
	}
	var attrs []slog.Attr
	for i := 0; i+1 < len(args); i += 2 {
		value := fmt.Sprint(args[i+1])
		if f, ok := args[i+1].(hclog.Format); ok && len(f) > 0 {
			value = fmt.Sprintf(fmt.Sprint(f[0]), f[1:]...)
		}
		attrs = append(attrs, slog.String(fmt.Sprint(args[i]), value))
	}
	s.log.LogAttrs(context.Background(), level, "raft: "+message, attrs...)
}

func (s *logSink) shouldWarn(message string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if time.Since(s.logged[message]) < logRepeatInterval {
		return false
	}
	s.logged[message] = time.Now()
	return true
}
