package executor

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"time"

	"chunkline/coordinator/api/wire"
	"chunkline/source/event"
)

// command is a program and its arguments. A file's name reaches it only as
// data: on standard input and in the environment.
type command struct {
	line  string // as the user wrote it
	words []string
}

func newCommand(text string) (command, error) {
	line := strings.TrimLeft(text, " \t")
	words, err := splitCommand(line)
	if err != nil {
		return command{}, err
	}
	if len(words) == 0 {
		return command{}, errors.New("is empty")
	}
	_, err = exec.LookPath(words[0])
	return command{line, words}, err
}

func (c command) run(ctx context.Context, notice *wire.Event) error {
	e, err := event.Decode(notice.Body)
	if err != nil {
		return err
	}
	var output tail
	cmd := exec.CommandContext(ctx, c.words[0], c.words[1:]...)
	cmd.Stdin, cmd.Stderr = bytes.NewReader(append(slices.Clip(notice.Body), '\n')), &output
	cmd.Env, cmd.WaitDelay = environment(e), time.Second
	// A child that it left behind may keep standard error open. That is no failure.
	if err := c.execute(cmd); err != nil && !errors.Is(err, exec.ErrWaitDelay) {
		if stderr := strings.TrimSpace(string(output)); stderr != "" {
			return fmt.Errorf("%w: %s", err, stderr)
		}
		return err
	}
	return nil
}

// environment is the worker's, less its own settings, which may be secret.
func environment(e event.Event) []string {
	env := slices.DeleteFunc(os.Environ(), isOwnSetting)
	return append(env,
		"CHUNKLINE_EVENT_ID="+e.ID,
		"CHUNKLINE_EVENT_TYPE="+string(e.Type),
		"CHUNKLINE_FILE_PATH="+e.Data.Path,
		"CHUNKLINE_FILE_URL="+e.Data.URL,
		"CHUNKLINE_FILE_ID="+e.Data.ID,
		"CHUNKLINE_FILE_SIZE="+strconv.FormatInt(*cmp.Or(e.Data.Size, new(int64)), 10),
		"CHUNKLINE_FILE_SHA256="+e.Data.SHA256,
		"CHUNKLINE_FILE_SOURCE="+e.Data.Source,
	)
}

// tail keeps the end of what is written to it.
type tail []byte

func (t *tail) Write(p []byte) (int, error) {
	const kept = 400
	*t = append(*t, p[max(0, len(p)-kept):]...)
	*t = slices.Delete(*t, 0, max(0, len(*t)-kept))
	return len(p), nil
}
