package services

import (
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"strconv"
	"sync"
	"syscall"
)

// Ports are taken from this range, which lies below the default ephemeral ports of Linux and macOS.
const (
	firstPort = 12000
	lastPort  = 32000
)

// reservations keeps each port's UDP socket from being collected, and so closed.
var reservations struct {
	sync.Mutex
	sockets []net.PacketConn
}

// FreePort returns a loopback TCP port that stays the caller's until the process ends, also while
// nothing listens on it, so that a server can be restarted there.
//
// The kernel does not give it to an outgoing connection, as it is outside the ephemeral range.
// FreePort in another process skips it, as this one holds the UDP port of the same number.
func FreePort() (int, error) {
	const span = lastPort - firstPort + 1
	low, high := ephemeralRange()
	offset := rand.IntN(span)
	for i := range span {
		port := firstPort + (offset+i)%span
		if (port < low || port > high) && reserve(port) {
			return port, nil
		}
	}
	return 0, fmt.Errorf("no free loopback port in %d-%d outside the ephemeral range %d-%d", firstPort, lastPort, low, high)
}

// FreeAddr is FreePort as a host and port.
func FreeAddr() (string, error) {
	port, err := FreePort()
	if err != nil {
		return "", err
	}
	return loopback(port), nil
}

func loopback(port int) string { return net.JoinHostPort("127.0.0.1", strconv.Itoa(port)) }

func reserve(port int) bool {
	socket, err := net.ListenPacket("udp4", loopback(port))
	if err != nil {
		return false
	}
	if !canBind(port) {
		socket.Close()
		return false
	}
	reservations.Lock()
	defer reservations.Unlock()
	reservations.sockets = append(reservations.sockets, socket)
	return true
}

// canBind binds without listening. A child forked at this moment holds a copy of the socket until
// it execs, and a listening copy would keep the caller's server from binding.
func canBind(port int) bool {
	fd, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM, 0)
	if err != nil {
		return false
	}
	defer syscall.Close(fd)
	syscall.CloseOnExec(fd)
	return syscall.SetsockoptInt(fd, syscall.SOL_SOCKET, syscall.SO_REUSEADDR, 1) == nil &&
		syscall.Bind(fd, &syscall.SockaddrInet4{Port: port, Addr: [4]byte{127, 0, 0, 1}}) == nil
}

func ephemeralRange() (low, high int) {
	if text, err := os.ReadFile("/proc/sys/net/ipv4/ip_local_port_range"); err == nil {
		if _, err := fmt.Sscan(string(text), &low, &high); err == nil {
			return low, high
		}
	}
	return 32768, 65535
}
