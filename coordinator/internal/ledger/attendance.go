package ledger

import "chunkline/coordinator/api/wire"

// Attendance returns the workers that a leader last stored for its successors, which the caller must not change. kept
// is false while the ledger's format has no place for them.
func (l *Ledger) Attendance() (_ *wire.Attendance, kept bool) { return l.head.Attendance, l.v4() }

func (l *Ledger) storeAttendance(op *wire.Attendance) {
	if l.v4() {
		l.head.Attendance = op
	}
}
