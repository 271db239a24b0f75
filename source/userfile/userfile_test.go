package userfile

import (
	"bytes"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

func noError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestOnlyAMarkChangesTheText(t *testing.T) {
	name := filepath.Join(t.TempDir(), "file")
	big, err := unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewEncoder().String("pé")
	noError(t, err)
	for content, want := range map[string]string{"pé": "pé", "\uFEFFpé": "pé", "\xFF\xFEp\x00\xE9\x00": "pé", big: "pé", "p\xE9": "p\xE9", "p": "p", "": ""} {
		noError(t, os.WriteFile(name, []byte(content), 0o600))
		if got, err := Text(name); string(got) != want || err != nil {
			t.Errorf("%q: got %q, %v", content, got, err)
		}
	}
}

func TestSizeLimit(t *testing.T) {
	name := filepath.Join(t.TempDir(), "file")
	noError(t, os.WriteFile(name, make([]byte, MaxSize), 0o600))
	if got, err := Text(name); len(got) != MaxSize {
		t.Errorf("at the limit: got %d bytes, %v", len(got), err)
	}
	noError(t, os.Truncate(name, MaxSize+1))
	if _, err := Text(name); err == nil || !strings.Contains(err.Error(), name+" is larger than 4 MiB") {
		t.Errorf("past the limit: got %v", err)
	}
}

func TestReloadingKeepsTheLastGoodValue(t *testing.T) {
	name := filepath.Join(t.TempDir(), "file")
	write := func(text string) { noError(t, os.WriteFile(name, []byte(text), 0o600)) }
	write("first")
	var log bytes.Buffer
	latest, err := Reloading(slog.New(slog.NewTextHandler(&log, nil)), "word", func(contents [][]byte) (string, error) {
		if len(contents[0]) == 0 {
			return "", errors.New("it is empty")
		}
		return string(contents[0]), nil
	}, File{Setting: "--word", Name: name})
	noError(t, err)
	for _, step := range []struct {
		change       func()
		want, logged string
	}{
		{func() { write("second") }, "second", "word reloaded"},
		{func() { write("") }, "second", "it is empty"},
		{func() { noError(t, os.Remove(name)) }, "second", "--word: open"},
		{func() { write("third") }, "third", "word reloaded"},
	} {
		log.Reset()
		step.change()
		if got, again := latest(), latest(); got != step.want || again != got || strings.Count(log.String(), "\n") != 1 || !strings.Contains(log.String(), step.logged) {
			t.Errorf("got %q, %q and the log %q; want %q and one line with %q", got, again, &log, step.want, step.logged)
		}
	}
}
