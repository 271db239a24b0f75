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

// repeatAfter is how long one of Raft's complaints is held back after it was
// logged. While a peer is down, Raft makes the same few many times a second.
const repeatAfter = 30 * time.Second

func newRaftLogger(log *slog.Logger) hclog.Logger {
	logger := hclog.NewInterceptLogger(&hclog.LoggerOptions{Output: io.Discard, Level: hclog.Off})
	logger.RegisterSink(&sink{log: log, logged: map[string]time.Time{}})
	return logger
}

type sink struct {
	log    *slog.Logger
	mu     sync.Mutex
	logged map[string]time.Time
}

func (s *sink) Accept(_ string, from hclog.Level, message string, args ...any) {
	level := slog.LevelDebug
	if from >= hclog.Warn && s.due(message) {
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

func (s *sink) due(message string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if time.Since(s.logged[message]) < repeatAfter {
		return false
	}
	s.logged[message] = time.Now()
	return true
}
