package main

import (
	"crypto/subtle"
	"fmt"
	"math/rand/v2"
	"time"
)

// logText is an endless access log, as a cipher.Stream so that it can stand in for random bytes.
// Its addresses, ids and numbers are random, so it compresses about as a real one does.
type logText struct {
	now    time.Time
	unread []byte
}

func (l *logText) XORKeyStream(dst, src []byte) {
	for len(src) > 0 {
		if len(l.unread) == 0 {
			l.unread = l.line()
		}
		n := subtle.XORBytes(dst, src, l.unread)
		dst, src, l.unread = dst[n:], src[n:], l.unread[n:]
	}
}

func (l *logText) line() []byte {
	pick := func(choices ...string) string { return choices[rand.IntN(len(choices))] }
	l.now = l.now.Add(rand.N(4 * time.Millisecond))
	return fmt.Appendf(nil, "time=%s level=%s msg=\"request served\" client=10.%d.%d.%d method=%s path=/api/v1/%s/%d status=%s bytes=%d duration=%dms request_id=%08x\n",
		l.now.Format("2006-01-02T15:04:05.000Z"), pick("INFO", "INFO", "INFO", "DEBUG", "WARN"), rand.IntN(4), rand.IntN(16), rand.IntN(256),
		pick("GET", "GET", "GET", "POST", "PUT"), pick("orders", "users", "items", "sessions", "reports"), rand.IntN(10_000),
		pick("200", "200", "200", "200", "204", "304", "404"), rand.IntN(20_000), rand.IntN(300), rand.Uint32())
}
