// Package powercut is a FUSE file system that knows what has been synced, and so what a power cut would leave of it.
//
// It promises no more than POSIX does. A sync of a file saves its bytes and attributes, and not its name. A sync of
// a directory saves the names in it, and not its own. It needs Linux.
package powercut
