package wire

// Version is the newest format of commands and snapshots, and the only one that this release's
// workers speak. It must rise with any change that would make an older ledger apply a command
// differently. A format is used only after an Upgrade has switched it on, so that nodes can be
// upgraded one by one.
const Version = 4
