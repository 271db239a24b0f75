package ledger

// Version returns the format that is switched on. Versions 1 and 2 need no switch.
func (l *Ledger) Version() uint32 { return max(2, l.head.Upgraded) }

// v3 reports whether the rules of version 3 apply. Until they do, every command
// must apply exactly as it does on a replica that does not know them.
func (l *Ledger) v3() bool { return l.head.Upgraded >= 3 }
