package producer

import (
	"runtime"
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"

	"chunkline/source/chunk"
	"chunkline/source/envelope"
)

// maxSealing bounds the records that are encrypted and signed at once, since each may need a second buffer.
const maxSealing = 4

// Envelope is what is done to every record. Either part may be nil.
type Envelope struct {
	Signer    *envelope.Signer
	Encrypter *envelope.Encrypter
}

// overhead returns the most that the envelope adds to a record.
func (e Envelope) overhead() (size int64) {
	if e.Signer != nil {
		size += e.Signer.Overhead()
	}
	if e.Encrypter != nil {
		size += e.Encrypter.Overhead()
	}
	return size
}

// DataKey gives the key that encrypts a generation's records. Making one takes longer than reading a small file, so
// it is made on first use, off the reader's goroutine.
type DataKey func() (*envelope.DataKey, error)

// NewDataKey returns a new key for Produce. It is nil if the producer does not encrypt.
func (p *Producer) NewDataKey(g chunk.Generation) DataKey {
	if p.cfg.Envelope.Encrypter == nil {
		return nil
	}
	return sync.OnceValues(func() (*envelope.DataKey, error) { return p.cfg.Envelope.Encrypter.NewDataKey(g) })
}

// seal returns r as a Kafka record, encrypted within its buffer and then signed. A cancellation is only signed.
func (p *Producer) seal(r *chunk.Record, key DataKey) (*kgo.Record, error) {
	var headers []chunk.Header
	value := r.Value
	if p.cfg.Envelope.Encrypter == nil || r.Cancel != "" {
		headers = r.Headers()
	} else {
		k, err := key()
		if err != nil {
			return nil, err
		}
		headers, value = k.Encrypt(r, compressesChunk(p.cfg.Compression, value))
	}
	if signer := p.cfg.Envelope.Signer; signer != nil {
		headers = signer.Sign(headers, value)
	}
	return newKafkaRecord(r.Key(), headers, value), nil
}

// sealer works on several records at once, so that one large file can use several cores, and passes them on in the
// order in which they came. A worker can stage a stripe as a part only if its chunks arrive in order.
type sealer struct {
	slots   chan struct{}
	running sync.WaitGroup

	mu   sync.Mutex
	last chan struct{} // is closed once the latest record has been passed on
}

func newSealer() *sealer {
	s := &sealer{slots: make(chan struct{}, min(runtime.GOMAXPROCS(0), maxSealing)), last: make(chan struct{})}
	close(s.last)
	return s
}

// start waits for a slot and runs seal in the background, and then pass once all earlier records have been passed on.
// Neither may block.
func (s *sealer) start(seal func() (*kgo.Record, error), pass func(*kgo.Record, error)) {
	s.slots <- struct{}{}
	passed := make(chan struct{})
	s.mu.Lock()
	previous := s.last
	s.last = passed
	s.mu.Unlock()
	s.running.Go(func() {
		record, err := seal()
		<-s.slots
		<-previous
		pass(record, err)
		close(passed)
	})
}
