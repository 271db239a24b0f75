package dir_test

import (
	"context"
	"errors"
	"os"
	"testing"
	"time"
)

func TestATouchedFileIsReadOnceUntilItChanges(t *testing.T) {
	t.Parallel()
	f, touched := newFolder(t), time.Unix(1, 0)
	f.publish(newVersion("a", 1, 4))
	check(t, os.Chtimes(f.at("a"), touched, touched))
	unreadable, cancel := context.WithCancel(t.Context())
	cancel()
	deadline, tick := time.After(time.Minute), time.Tick(100*time.Millisecond)
	for {
		if f.stat("a").Altered {
			t.Fatal("a touch counts as an edit")
		}
		if _, err := f.Stat(unreadable, "a"); err == nil {
			break
		}
		select {
		case <-tick:
		case <-deadline:
			t.Fatal("every stat reads the file")
		}
	}
	check(t, errors.Join(os.WriteFile(f.at("a"), []byte("mine"), 0o644), os.Chtimes(f.at("a"), touched, touched)))
	if !f.stat("a").Altered {
		t.Error("an edit that keeps the size and the time is not seen")
	}
}
