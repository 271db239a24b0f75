//go:build windows && wine

package windows

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"golang.org/x/sys/windows"
	"golang.org/x/sys/windows/registry"
	"golang.org/x/sys/windows/svc"
	"golang.org/x/sys/windows/svc/mgr"
)

// starting is held while a service starts, since Wine refuses to start another meanwhile.
var starting sync.Mutex

func (s *site) install(name string, command ...string) {
	s.Helper()
	starting.Lock()
	defer starting.Unlock()
	s.run(0, slices.Concat([]string{"service", "install", name, "--"}, command)...)
}

// awaitEvent waits for an event. Wine prints an error as err, a warning as warn, and any other as trace.
func (s *site) awaitEvent(kind, text string) {
	s.Helper()
	s.await("an event", func() error {
		events := string(must(os.ReadFile(eventLog))(s.T))
		if err := hasLine(events, kind+":eventlog:", text); err != nil {
			return fmt.Errorf("%w:\n%s", err, events)
		}
		return nil
	})
}

func (s *site) awaitState(service *mgr.Service, want svc.State) (status svc.Status) {
	s.Helper()
	s.await(service.Name, func() (err error) {
		if status, err = service.Query(); err == nil && status.State != want {
			return fmt.Errorf("its state is %d, want %d", status.State, want)
		}
		return err
	})
	return status
}

func (s *site) manager() *mgr.Mgr {
	manager := must(mgr.Connect())(s.T)
	s.Cleanup(func() { check(s.T, manager.Disconnect()) })
	return manager
}

func TestWatchAndReceiveRunAsServices(t *testing.T) {
	s := newSite(t)
	// Every name is relative to the folder in which the services are installed.
	s.write("settings.yaml", []byte("brokers: "+s.brokers+"\r\n"))
	first := s.write(`to send\first`, []byte("first"))
	check(t, os.Chmod(first, 0o444))
	s.install("receiver", slices.Concat([]string{"receive", "incoming", "--config", "settings.yaml", "--log-format", "json"}, briskReceiver)...)
	writer := s.hold(s.dir+`\to send\second`, windows.GENERIC_WRITE, 0)
	s.install("watcher", "watch", `to send\`, "--config", "settings.yaml", "--state-dir", "journal", "--min-age", "200ms", "--after", "delete")
	s.await("the file to be deleted", func() error { return absent(first) })
	check(t, holds(s.dest+`\first`, []byte("first")))
	s.awaitEvent("trace", "receiving;")
	s.awaitEvent("warn", "the file is open for writing")

	manager := s.manager()
	receiver := must(manager.OpenService("receiver"))(t)
	settings := must(registry.OpenKey(registry.LOCAL_MACHINE, `SYSTEM\CurrentControlSet\Services\receiver`, registry.READ))(t)
	start, _, startErr := settings.GetIntegerValue("Start")
	account, _, accountErr := settings.GetStringValue("ObjectName")
	if check(t, errors.Join(startErr, accountErr, settings.Close())); start != mgr.StartAutomatic || account != `NT SERVICE\receiver` {
		t.Errorf("the service has the start type %d and the account %s", start, account)
	}
	must(receiver.Control(svc.Stop))(t)
	if status := s.awaitState(receiver, svc.Stopped); status.Win32ExitCode != 0 {
		t.Errorf("the service has stopped with the code %d", status.Win32ExitCode)
	}
	must(writer.WriteString("second"))(t)
	check(t, writer.Close())
	s.await("the service to start again", func() error { // once its process has ended
		starting.Lock()
		defer starting.Unlock()
		return receiver.Start()
	})
	s.awaitFile("second", []byte("second"))
	check(t, receiver.Close())

	check(t, hasLine(s.run(1, "service", "install", "watcher", "--", "watch", "."), "there is a service named watcher already"))
	for _, name := range []string{"watcher", "receiver"} {
		s.run(0, "service", "uninstall", name)
		s.await(name+" to be gone", func() error {
			if slices.Contains(must(manager.ListServices())(t), name) {
				return errors.New("it is listed")
			}
			return nil
		})
	}
	// Only a process that has ended lets its journal go.
	s.await("the watcher to end", func() error { return os.Rename(s.dir+`\journal\watch.db`, s.dir+`\journal\stays.db`) })
}

func TestServiceThatFailsSaysWhy(t *testing.T) {
	s := newSite(t)
	// On a busy machine the failure comes too late for the installation to report it.
	starting.Lock()
	unlock := sync.OnceFunc(starting.Unlock)
	defer unlock()
	installer := s.start("service", "install", "failing", "--", "watch", "nowhere", "--brokers", s.brokers)
	<-installer.ended
	unlock()
	if output := installer.output(); !strings.Contains(output, "has failed") && !strings.Contains(output, "installed and started") {
		t.Fatal("the service was not installed")
	}
	s.awaitEvent("err", "chunkline: watch nowhere")
	failing := must(s.manager().OpenService("failing"))(t)
	if status := s.awaitState(failing, svc.Stopped); status.Win32ExitCode != uint32(windows.ERROR_SERVICE_SPECIFIC_ERROR) || status.ServiceSpecificExitCode != 1 {
		t.Errorf("the service has stopped with %+v", status)
	}
	check(t, failing.Close())
	s.run(0, "service", "uninstall", "failing")
	check(t, hasLine(s.run(1, "service", "uninstall", "Spooler"), "is not chunkline's"))
}
