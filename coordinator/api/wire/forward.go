package wire

// HeaderForwarded marks a request that a follower has passed to the leader, which must
// not pass it on, and the answer to it, so that the caller can go to the leader itself.
const HeaderForwarded = "Chunkline-Forwarded"
