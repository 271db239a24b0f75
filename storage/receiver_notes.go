package storage

import "chunkline/source/chunk"

// ReceiverNotes returns a folder within the destination, for what a receiver must
// still know after it has lost its state directory.
func (s *Stores) ReceiverNotes() Staging {
	const folder = "receiver"
	if d := s.c.Directory; d != nil {
		return directoryStaging{&directoryTarget{Directory: d}, ownFolder + "/" + folder}
	}
	return s.c.S3.Staging(s.c.Bucket.Folder(chunk.Reserved).Folder(folder))
}
