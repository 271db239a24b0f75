package ledger

// Unshelved returns how many of a path's generations every edit goes through.
func (l *Ledger) Unshelved(path string) int { return len(l.paths.peek(path).Generations) }
