package wan

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
)

// The servers listen on 127.0.0.1 in the near namespace, which is the calling process's. The far
// one has no loopback, and routes that address over the path. So no server needs other settings.
// Beside the path lies a veth pair without delay, for the servers that count as being at the far end.
const (
	nearSetUp = `address add 192.0.2.1 peer 192.0.2.2 dev path
link set path up txqueuelen 10000
link add direct type veth peer name direct netns %s
address add 198.51.100.1/30 dev direct
link set direct up
`
	farSetUp = `address add 192.0.2.2 peer 192.0.2.1 dev path
link set path up txqueuelen 10000
address add 198.51.100.2/30 dev direct
link set direct up
route add 127.0.0.1 dev path src 192.0.2.2
route add 127.0.0.1 via 198.51.100.1 dev direct src 198.51.100.2 table 100
`
	// FarAddress is where a program at the far end can listen.
	FarAddress = "198.51.100.2"
)

// Path leads from a new network namespace to the calling process's.
type Path struct {
	namespace *os.File
	near, far *os.File // the two TUN devices
	carrying  sync.WaitGroup
}

// Isolate has a command run in a network namespace of its own, from which it may Open paths.
func Isolate(cmd *exec.Cmd) {
	cmd.SysProcAttr = &unix.SysProcAttr{Cloneflags: unix.CLONE_NEWNET, Pdeathsig: unix.SIGTERM}
}

// StartLoopback is the first thing to do in a namespace from Isolate.
func StartLoopback() error { return ip(nil, "link set lo up\n") }

// Open makes the far namespace and the path. It changes the calling process's
// routes, which must therefore have been isolated. One path may be open at a time.
func Open(shape Shape) (*Path, error) {
	p := &Path{}
	made := make(chan error)
	go func() {
		runtime.LockOSThread() // for good, so that the thread ends with this goroutine
		err := unix.Unshare(unix.CLONE_NEWNET)
		if err == nil {
			p.namespace, err = os.Open("/proc/thread-self/ns/net")
		}
		if err == nil {
			p.far, err = openTUN()
		}
		made <- err
	}()
	err := <-made
	if err == nil {
		p.near, err = openTUN()
	}
	if err == nil {
		err = ip(nil, fmt.Sprintf(nearSetUp, p.name()))
	}
	if err == nil {
		err = ip(p.Enter(), farSetUp)
	}
	if err != nil {
		_ = p.Close() // it fails for whatever was not made
		return nil, fmt.Errorf("make the path: %w", err)
	}
	p.carrying.Go(func() { carry(p.near, p.far, shape) })
	p.carrying.Go(func() { carry(p.far, p.near, shape) })
	return p, nil
}

func (p *Path) name() string { return fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), p.namespace.Fd()) }

// Enter returns a command that executes its further arguments at the far end.
func (p *Path) Enter() []string { return []string{"nsenter", "--net=" + p.name()} }

// Bypass lets the far end reach the servers on these ports without the path.
func (p *Path) Bypass(ports ...string) error {
	var rules strings.Builder
	for _, port := range ports {
		fmt.Fprintf(&rules, "rule add ipproto tcp dport %s lookup 100\n", port)
	}
	return ip(p.Enter(), rules.String())
}

// Close removes the path.
func (p *Path) Close() error {
	// The kernel would remove the veth pair with the namespace, but too late for the next path.
	err := ip(nil, "link delete direct\n")
	for _, f := range []*os.File{p.near, p.far, p.namespace} {
		err = errors.Join(err, f.Close())
	}
	p.carrying.Wait()
	return err
}

// openTUN makes the device "path" in the calling thread's namespace, and lets 127.0.0.1 be routed there.
func openTUN() (*os.File, error) {
	if err := os.WriteFile("/proc/sys/net/ipv4/conf/all/route_localnet", []byte("1"), 0); err != nil {
		return nil, err
	}
	fd, err := unix.Open("/dev/net/tun", unix.O_RDWR|unix.O_CLOEXEC|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil, fmt.Errorf("open /dev/net/tun: %w", err)
	}
	request, err := unix.NewIfreq("path")
	if err == nil {
		request.SetUint16(unix.IFF_TUN | unix.IFF_NO_PI)
		err = unix.IoctlIfreq(fd, unix.TUNSETIFF, request)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("make a TUN device: %w", err), unix.Close(fd))
	}
	return os.NewFile(uintptr(fd), "path"), nil
}

// ip runs a batch of iproute2's commands, under a wrapper if there is one.
func ip(wrapper []string, batch string) error {
	args := slices.Concat(wrapper, []string{"ip", "-batch", "-"})
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Stdin = strings.NewReader(batch)
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("ip: %w: %s", err, output)
	}
	return nil
}
