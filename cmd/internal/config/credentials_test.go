package config

import (
	"bytes"
	"log/slog"
	"os"
	"path/filepath"
	"testing"
)

func TestSecretsAsEditorsSaveThem(t *testing.T) {
	name := filepath.Join(t.TempDir(), "secret")
	for content, want := range map[string]struct {
		password, token string // a token is empty if it is refused
		warns           bool
	}{
		"word":          {"word", "word", false},
		"word\r\n  \n":  {"word", "word", false},
		"word \r\n":     {"word ", "word", true},
		"two words\n\n": {"two words", "", false},
		" \n":           {" ", "", true},
	} {
		if err := os.WriteFile(name, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		var log bytes.Buffer
		password, err := ReloadingSecret("password", "", name, slog.New(slog.NewTextHandler(&log, nil)))
		if err != nil || password() != want.password || (log.Len() > 0) != want.warns {
			t.Errorf("%q as a password: %v, with the log %q", content, err, &log)
		}
		if token, err := Token("token", "", name); token != want.token || (err == nil) != (token != "") {
			t.Errorf("%q as a token: got %q, %v", content, token, err)
		}
	}
}
