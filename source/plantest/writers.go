package plantest

import "chunkline/source/internal/plan"

// The values of File.Writers, beside the zero value for writers that are invisible.
const (
	WritersOpen = plan.WritersOpen
	WritersNone = plan.WritersNone
)
