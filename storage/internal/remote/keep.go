package remote

import (
	"time"

	"chunkline/storage"
)

// CopyRenewal is the age from which a copy that an earlier attempt made is dated anew, since its
// time among the versions counts from its date and the file is only being replaced now.
const CopyRenewal = time.Hour

// IsCopy reports whether the object at one of source's kept names is a copy of it. A copy may have another ETag.
func IsCopy(kept, source *storage.Object) bool {
	if kept.Size != source.Size || kept.CRC != nil && source.CRC != nil && *kept.CRC != *source.CRC {
		return false
	}
	if source.AsSent() {
		return kept.Kept && !kept.Altered
	}
	return kept.Kept || kept.Generation == nil
}
