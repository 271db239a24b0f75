package record

import (
	"errors"

	"chunkline/source/chunk"
	"chunkline/source/envelope"
)

// openHeartbeat verifies and decodes a sender's heartbeat.
//
// One that is validly signed by a sender outside the trust file only takes up its offset. A receiver need not trust
// the senders of files that it leaves out, and would otherwise make a dead letter every minute for each.
func (o *Opener) openHeartbeat(offset int64, leaderEpoch int32, headers []chunk.Header, value []byte) Record {
	r := Record{Offset: offset, LeaderEpoch: leaderEpoch}
	if o.Enforcing() {
		signature, err := envelope.Verify(headers, value)
		if err != nil {
			o.Trust.Note("", err)
			r.Fault, r.Refusal, r.Headers = &chunk.Error{Header: "untrusted", Reason: err.Error(), Index: -1}, &Refusal{Untrusted: true}, shorten(headers)
			return r
		}
		if r.Signer, err = o.Trust.List().Name(signature); err != nil {
			return r
		}
	}
	h, err := chunk.DecodeHeartbeat(value)
	if fault, ok := errors.AsType[*chunk.Error](err); ok {
		r.Fault, r.Headers = fault, shorten(headers)
	} else {
		r.Heartbeat = &h
	}
	return r
}
