package plantest

import "chunkline/source/internal/model"

// The values of File.Writers, beside the zero value for writers that are invisible.
const (
	WritersOpen = model.WritersOpen
	WritersNone = model.WritersNone
)
