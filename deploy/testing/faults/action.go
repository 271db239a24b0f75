package faults

import (
	"net/http"
	"sync"
	"time"
)

// Rule decides what happens to a request. A proxy makes one call at a time, so a rule may keep
// counters or a seeded generator without a lock, and must not block.
type Rule func(Request) Action

// Fault names the kind of an action. That of Pass is empty.
type Fault string

const (
	NoFault               Fault = ""
	FaultDelay            Fault = "delay"
	FaultHold             Fault = "hold"
	FaultRefuse           Fault = "refuse"
	FaultErrorIn200       Fault = "error-in-200"
	FaultCut              Fault = "cut"
	FaultTruncateRequest  Fault = "truncate-request"
	FaultTruncateResponse Fault = "truncate-response"
	FaultFlipRequest      Fault = "flip-request"
	FaultFlipResponse     Fault = "flip-response"
	FaultDropReply        Fault = "drop-reply"
)

// Action is what a proxy does with one request. The zero value passes it on.
//
// The four that damage a body take an offset into it. One beyond its declared length means the
// last byte, so any offset will do for a body of any size. An empty body passes unharmed.
type Action struct {
	fault  Fault
	delay  time.Duration
	gate   *Gate
	status int
	code   string
	offset int64
}

// Pass forwards the request and its reply unchanged.
func Pass() Action { return Action{} }

// Delay waits before it forwards the request. If the client gives up meanwhile, the request may
// or may not reach the store.
func Delay(d time.Duration) Action { return Action{fault: FaultDelay, delay: d} }

// Hold reads the whole request into memory and forwards it when the gate is released, even if
// the client has gone by then. To the store this is a writer that froze and woke.
func Hold(gate *Gate) Action { return Action{fault: FaultHold, gate: gate} }

// Refuse answers with an S3 error, such as 503 and SlowDown, without forwarding.
func Refuse(status int, code string) Action {
	return Action{fault: FaultRefuse, status: status, code: code}
}

// ErrorIn200 answers 200 with an S3 error as the body, without forwarding, as AWS can to Complete.
func ErrorIn200(code string) Action {
	return Action{fault: FaultErrorIn200, status: http.StatusOK, code: code}
}

// Cut closes the client's connection without forwarding.
func Cut() Action { return Action{fault: FaultCut} }

// TruncateRequest forwards the body up to offset, and then closes both connections.
func TruncateRequest(offset int64) Action { return Action{fault: FaultTruncateRequest, offset: offset} }

// TruncateResponse relays the reply's body up to offset, and then closes the client's connection.
func TruncateResponse(offset int64) Action {
	return Action{fault: FaultTruncateResponse, offset: offset}
}

// FlipRequest inverts the byte at offset of the request's body.
func FlipRequest(offset int64) Action { return Action{fault: FaultFlipRequest, offset: offset} }

// FlipResponse inverts the byte at offset of the reply's body.
func FlipResponse(offset int64) Action { return Action{fault: FaultFlipResponse, offset: offset} }

// DropReply lets the store finish the request, and then closes the client's connection.
func DropReply() Action { return Action{fault: FaultDropReply} }

// Gate keeps back any number of held requests until it is released.
type Gate struct {
	arrived, released chan struct{}
	arrive, release   func()
}

// NewGate returns a gate that is shut.
func NewGate() *Gate {
	g := &Gate{arrived: make(chan struct{}), released: make(chan struct{})}
	g.arrive = sync.OnceFunc(func() { close(g.arrived) })
	g.release = sync.OnceFunc(func() { close(g.released) })
	return g
}

// Arrived is closed once the first request is held whole, so that its client may be killed.
func (g *Gate) Arrived() <-chan struct{} { return g.arrived }

// Release opens the gate for good.
func (g *Gate) Release() { g.release() }
