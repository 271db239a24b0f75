package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"golang.org/x/sys/windows"
	"golang.org/x/sys/windows/svc"
	"golang.org/x/sys/windows/svc/eventlog"
	"golang.org/x/sys/windows/svc/mgr"

	"chunkline/source/retry"
)

const (
	pollEvery = 100 * time.Millisecond
	// trial is how long Install watches a service that has started, so that a wrong setting shows at once.
	trial = 2 * time.Second
)

// restarts are the delays after a failure. Windows repeats the last, and begins at the first after a quiet hour.
var restarts = []mgr.RecoveryAction{{Type: mgr.ServiceRestart, Delay: 5 * time.Second}, {Type: mgr.ServiceRestart, Delay: 30 * time.Second}}

func connect() (*mgr.Mgr, error) {
	manager, err := mgr.Connect()
	if errors.Is(err, fs.ErrPermission) {
		return nil, errors.New("managing services takes an administrator: run this in an elevated prompt")
	} else if err != nil {
		return nil, fmt.Errorf("reach the service control manager: %w", err)
	}
	return manager, nil
}

// Install registers this program as a service that starts with Windows and after a failure, and starts it.
func Install(ctx context.Context, spec Spec) error {
	program, err := os.Executable()
	if err != nil {
		return err
	}
	manager, err := connect()
	if err != nil {
		return err
	}
	defer manager.Disconnect() //nolint:errcheck // the handle is valid
	s, err := manager.CreateService(spec.Name, program, mgr.Config{
		DisplayName: spec.Name, Description: spec.Description, ServiceStartName: cmp.Or(spec.Account, `NT SERVICE\`+spec.Name),
		StartType: mgr.StartAutomatic, ErrorControl: mgr.ErrorNormal,
	}, spec.Args...)
	if errors.Is(err, windows.ERROR_SERVICE_EXISTS) {
		return fmt.Errorf("there is a service named %s already: choose another name, or uninstall that one", spec.Name)
	} else if err != nil {
		return fmt.Errorf("create the service %s: %w", spec.Name, err)
	}
	defer s.Close()
	if err := restartOnFailure(s); err != nil {
		return errors.Join(fmt.Errorf("have the service restarted after a failure: %w", err), s.Delete())
	}
	if err := eventlog.InstallAsEventCreate(spec.Name, eventlog.Info|eventlog.Warning|eventlog.Error); err != nil {
		return errors.Join(fmt.Errorf("register the source of the service's events: %w", err), s.Delete())
	}
	if err := start(ctx, s); err != nil {
		return fmt.Errorf("the service %s is installed, but %w", spec.Name, err)
	}
	return nil
}

func restartOnFailure(s *mgr.Service) error {
	if err := s.SetRecoveryActions(restarts, uint32(time.Hour.Seconds())); err != nil {
		return err
	}
	// Without this only a crash counts, and not an exit status. Wine, which restarts nothing, does not know the setting.
	if err := s.SetRecoveryActionsOnNonCrashFailures(true); !errors.Is(err, windows.ERROR_INVALID_LEVEL) {
		return err
	}
	return nil
}

func start(ctx context.Context, s *mgr.Service) error {
	if err := s.Start(); errors.Is(err, fs.ErrPermission) {
		return fmt.Errorf("its account may not run this program, which belongs in a folder such as C:\\Program Files\\chunkline: %w", err)
	} else if err != nil {
		return fmt.Errorf("does not start: %w", err)
	}
	for waited := time.Duration(0); waited < trial; waited += pollEvery {
		if err := retry.Sleep(ctx, pollEvery); err != nil {
			return fmt.Errorf("was not seen running: %w", err)
		}
		if status, err := s.Query(); err != nil {
			return fmt.Errorf("was not seen running: %w", err)
		} else if status.State == svc.Stopped {
			return errors.New("has failed; the Application log in Event Viewer says why, and Windows keeps restarting it")
		}
	}
	return nil
}

// Uninstall stops and removes a service that Install has registered, and no other.
func Uninstall(ctx context.Context, name string) error {
	manager, err := connect()
	if err != nil {
		return err
	}
	defer manager.Disconnect() //nolint:errcheck // the handle is valid
	s, err := manager.OpenService(name)
	if err != nil {
		return fmt.Errorf("open the service %s: %w", name, err)
	}
	defer s.Close()
	line, err := commandLine(s)
	if err != nil {
		return fmt.Errorf("read the settings of the service %s: %w", name, err)
	}
	if args, _ := windows.DecomposeCommandLine(line); len(args) < 3 || args[1] != "service" || args[2] != "run" {
		return fmt.Errorf("the service %s is not chunkline's, so it is left alone", name)
	}
	if err := stop(ctx, s); err != nil {
		return fmt.Errorf("stop the service %s: %w", name, err)
	}
	if err := s.Delete(); err != nil {
		return fmt.Errorf("remove the service %s: %w", name, err)
	}
	if err := eventlog.Remove(name); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("remove the source of the service's events: %w", err)
	}
	return nil
}

func commandLine(s *mgr.Service) (string, error) {
	var reply struct {
		config  windows.QUERY_SERVICE_CONFIG
		strings [8 << 10]byte // which is the most that there may be
	}
	err := windows.QueryServiceConfig(s.Handle, &reply.config, uint32(len(reply.strings)), new(uint32))
	return windows.UTF16PtrToString(reply.config.BinaryPathName), err
}

func stop(ctx context.Context, s *mgr.Service) error {
	for {
		status, err := s.Query()
		if err != nil || status.State == svc.Stopped {
			return err
		}
		if status.State == svc.Running {
			_, err := s.Control(svc.Stop)
			if err != nil && !errors.Is(err, windows.ERROR_SERVICE_NOT_ACTIVE) && !errors.Is(err, windows.ERROR_SERVICE_CANNOT_ACCEPT_CTRL) {
				return err
			}
		}
		if err := retry.Sleep(ctx, pollEvery); err != nil {
			return err
		}
	}
}
