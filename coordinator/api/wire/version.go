package wire

// Version is the newest format of commands and snapshots that this release reads.
// It must rise with any change that would make an older ledger apply a command
// differently. Each is written in the oldest format that can hold it, so that
// nodes can be upgraded one by one.
const Version = 2

// VersionOf returns the oldest format that can hold ops.
func VersionOf(ops []*Op) uint32 {
	version := uint32(1)
	for _, op := range ops {
		version = max(version, op.GetJoin().Version())
		if op.GetSetPipeline().GetNewDirectory() {
			version = max(version, 2)
		}
	}
	return version
}

// Version returns the oldest format that can hold p, which may be nil.
func (p *Pipeline) Version() uint32 {
	if p.GetDirectory() != "" {
		return 2
	}
	return 1
}
