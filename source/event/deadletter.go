package event

// DeadLetter is the value of a record on the dead-letter topic. It points at a record that could not be used.
type DeadLetter struct {
	Version   int    `json:"chunkline"`
	Group     string `json:"group"`
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	Offset    int64  `json:"offset"`
	Reason    string `json:"reason"`
	// Retryable is set if the record may be accepted once the workers have another key or trust file.
	Retryable bool `json:"retryable,omitempty"`
	// Retried is set if the record was refused again by a retry, so that it has an earlier dead letter too.
	Retried bool `json:"retried,omitempty"`
	// Headers are the record's first ones, shortened.
	Headers []DeadLetterHeader `json:"headers"`
}

// DeadLetterHeader is a header of a dead letter's record.
type DeadLetterHeader struct {
	Key   string `json:"key"`
	Value string `json:"value"`
}
