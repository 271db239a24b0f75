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

	"github.com/kballard/go-shellquote"

	"chunkline/coordinator/api/wire"
	"chunkline/source/event"
)

// command is a program and its arguments. A file's name reaches it only as
// data: on standard input and in the environment.
type command []string

func newCommand(text string) (command, error) {
	words, err := shellquote.Split(text)
	if err != nil {
		return nil, err
	}
	if len(words) == 0 {
		return nil, errors.New("is empty")
	}
	_, err = exec.LookPath(words[0])
	return words, err
}

func (c command) run(ctx context.Context, notice *wire.Event) error {
	e, err := event.Decode(notice.Body)
	if err != nil {
		return err
	}
	var output tail
	cmd := exec.CommandContext(ctx, c[0], c[1:]...)
	cmd.Stdin, cmd.Stderr = bytes.NewReader(append(slices.Clip(notice.Body), '\n')), &output
	cmd.Env, cmd.WaitDelay = environment(e), time.Second
	killWithChildren(cmd)
	// A child that it left behind may keep standard error open. That is no failure.
	if err := cmd.Run(); err != nil && !errors.Is(err, exec.ErrWaitDelay) {
		if stderr := strings.TrimSpace(string(output)); stderr != "" {
			return fmt.Errorf("%w: %s", err, stderr)
		}
		return err
	}
	return nil
}

// environment is the worker's, less its own settings, which may be secret.
func environment(e event.Event) []string {
	env := slices.DeleteFunc(os.Environ(), func(setting string) bool { return strings.HasPrefix(setting, "CHUNKLINE_") })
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
