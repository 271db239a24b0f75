package kafka

import (
	"net"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// roundTrip reads the kernel's minimum RTT, since by the clock a busy machine would make a near broker seem far.
// It returns 0, which counts as local, if conn is not a socket.
func roundTrip(conn net.Conn, _ time.Duration) (measured time.Duration) {
	type wrapper interface{ NetConn() net.Conn } // such as a tls.Conn
	for outer, ok := conn.(wrapper); ok; outer, ok = conn.(wrapper) {
		conn = outer.NetConn()
	}
	socket, ok := conn.(syscall.Conn)
	if !ok {
		return 0
	}
	raw, err := socket.SyscallConn()
	if err != nil {
		return 0
	}
	_ = raw.Control(func(fd uintptr) { // it fails only if the connection is closed
		if info, err := unix.GetsockoptTCPInfo(int(fd), unix.IPPROTO_TCP, unix.TCP_INFO); err == nil {
			measured = time.Duration(info.Min_rtt) * time.Microsecond
		}
	})
	return measured
}
