package service

import (
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"
	"time"

	"golang.org/x/sys/windows"
	"golang.org/x/sys/windows/svc"
	"golang.org/x/sys/windows/svc/eventlog"
)

// stopWithin is how long Windows is told to wait for a service that is stopping.
const stopWithin = 30 * time.Second

// Run runs the command as the service that Windows has started this process for.
func Run(ctx context.Context, name string, command Command) error {
	events, err := eventlog.Open(name)
	if err != nil {
		return fmt.Errorf("open the event log: %w", err)
	}
	defer events.Close()
	// The default state directory lies below this variable, which a service does not always get.
	if local, err := windows.KnownFolderPath(windows.FOLDERID_LocalAppData, windows.KF_FLAG_CREATE); err == nil {
		_ = os.Setenv("LOCALAPPDATA", local) // else the command says that it is missing
	}
	err = svc.Run(name, handler(func(requests <-chan svc.ChangeRequest, status chan<- svc.Status) int {
		ctx, stop := context.WithCancel(ctx)
		defer stop()
		ended := make(chan int)
		go func() { ended <- command(ctx, eventWriter{events}) }()
		// The service counts as running at once, since a command waits for Kafka for as long as that takes.
		status <- svc.Status{State: svc.Running, Accepts: svc.AcceptStop | svc.AcceptShutdown}
		for {
			select {
			case request := <-requests:
				if request.Cmd == svc.Stop || request.Cmd == svc.Shutdown {
					status <- svc.Status{State: svc.StopPending, WaitHint: uint32(stopWithin.Milliseconds())}
					stop()
				}
			case code := <-ended:
				if ctx.Err() != nil { // any other status would have a service restarted that was told to stop
					return 0
				}
				return code
			}
		}
	}))
	if errors.Is(err, windows.ERROR_FAILED_SERVICE_CONTROLLER_CONNECT) {
		return errors.New("only Windows runs this command; see chunkline service install")
	}
	return err
}

// handler is a svc.Handler whose service has stopped when it returns its exit status.
type handler func(requests <-chan svc.ChangeRequest, status chan<- svc.Status) int

func (h handler) Execute(_ []string, requests <-chan svc.ChangeRequest, status chan<- svc.Status) (ownCode bool, code uint32) {
	return true, uint32(h(requests, status))
}

// eventWriter makes an event of each record of a log.
type eventWriter struct{ events *eventlog.Log }

// recordLevel finds the level of a record in either format, where it follows the time.
var recordLevel = regexp.MustCompile(`^(?:time=\S+ level=|\{"time":"[^"]*","level":")([A-Z]+)`)

func (w eventWriter) Write(record []byte) (int, error) {
	const eventID, maxText = 1, 30_000 // Windows refuses an event of over 31,839 characters
	report := w.events.Error           // a line without a level is the error that ends the command
	if match := recordLevel.FindSubmatch(record); match != nil && string(match[1]) == "WARN" {
		report = w.events.Warning
	} else if match != nil && string(match[1]) != "ERROR" {
		report = w.events.Info
	}
	return len(record), report(eventID, strings.TrimSpace(string(record[:min(len(record), maxText)])))
}
