package worker

import (
	"context"
	"errors"
	"fmt"
	"hash/fnv"
	"sync"
	"time"

	"chunkline/coordinator/api/wire"
	"chunkline/source/chunk"
	"chunkline/source/roster"
	"chunkline/worker/internal/keeper"
)

const (
	// rosterLimit is how long a roster that does not answer may delay a worker's start.
	rosterLimit = 6 * time.Second
	// idName is where a destination has its id.
	idName = chunk.Reserved + "/id"
)

var (
	// ErrSecondHolder means that another running pipeline serves a destination with the same id, as after a copy.
	ErrSecondHolder = keeper.ErrTaken
	// ErrGuestIsListed means that a guest's destination has the id of a site that is on the roster.
	ErrGuestIsListed = keeper.ErrListed
)

// rosters is the site's entries in the rosters of its topics, for one session.
type rosters struct {
	keepers map[string]*keeper.Keeper // by chunk topic
	// refused ends, with the reason, if the site may not go on.
	refused context.Context
	refuse  context.CancelCauseFunc
	stop    func()
	running sync.WaitGroup
}

// identify settles the destination's id. remembered is the ledger's, or "" before the worker has joined.
func (w *Worker) identify(ctx context.Context, remembered string) error {
	dest := w.config.Dest
	if remembered != "" && remembered != dest.ID() {
		w.config.Log.Info("the bucket has lost its id, and gets the ledger's; to have senders take it for a new site, remove "+idName+" and use --new-directory", "site", remembered)
	}
	return w.await(ctx, "the store", func() (bool, error) { return false, dest.Identify(ctx, remembered) })
}

// enterRosters returns once the site is on its rosters, or cannot be put there for now. The caller closes the result,
// even with an error.
func (w *Worker) enterRosters(ctx context.Context, terms *wire.Terms) (*rosters, error) {
	c := w.config
	self := roster.Entry{Site: terms.Site, Group: c.Group, Holder: terms.Cluster, Dest: c.Dest.String(), Include: c.Filter.Include, Exclude: c.Filter.Exclude}
	guest := false
	if r := c.Receiver; r != nil {
		self.Process, guest = w.process, r.Guest
	}
	keeping, stop := context.WithCancel(context.WithoutCancel(ctx))
	refused, refuse := context.WithCancelCause(context.Background())
	r := &rosters{keepers: map[string]*keeper.Keeper{}, refused: refused, refuse: refuse, stop: stop}
	for _, self.Topic = range c.Topics {
		k, err := keeper.New(keeper.Config{Kafka: c.Kafka, Self: self, Signer: w.signer, Guest: guest, Keys: w.keysDigest, Log: c.Log})
		if err != nil {
			return r, err
		}
		r.keepers[self.Topic] = k
		r.running.Go(func() {
			if err := k.Run(keeping); err != nil {
				r.refuse(w.explainRefusal(err))
			}
		})
	}
	waiting, cancel := context.WithTimeout(ctx, rosterLimit)
	defer cancel()
	for _, k := range r.keepers {
		select {
		case <-k.Settled():
		case <-waiting.Done():
		case <-refused.Done():
		}
	}
	return r, errors.Join(context.Cause(refused), ctx.Err())
}

// explainRefusal adds a cluster's way out. A receiver's depends on its state directory, which its caller knows.
func (w *Worker) explainRefusal(err error) error {
	if w.config.Receiver != nil {
		return err
	}
	return fmt.Errorf("%w; stop that one, or if %s is a copy, remove its %s, run chunkline pipeline set --new-directory, and start the workers again", err, w.config.Dest, idName)
}

// keysDigest changes with the trust file and the keys, after which a file that was rejected may be accepted.
func (w *Worker) keysDigest() uint64 {
	digest := fnv.New32a()
	if w.opener.Enforcing() {
		digest.Write(w.opener.Trust.List().Digest())
	}
	for _, key := range w.config.DecryptKeys {
		digest.Write(key.PublicKey().Bytes())
	}
	return uint64(digest.Sum32())
}

// offer hands an entry to its topic's keeper, which writes it and retries by itself.
func (r *rosters) offer(e roster.Entry) {
	if k := r.keepers[e.Topic]; k != nil {
		k.Offer(e)
	}
}

func (r *rosters) warnings(topics []string) (warnings []string) {
	for _, topic := range topics {
		if warning := r.keepers[topic].Warning(); warning != "" {
			warnings = append(warnings, warning)
		}
	}
	return warnings
}

// leave notes that the site has stopped, unless it has been refused.
func (r *rosters) leave(ctx context.Context) {
	r.stop()
	r.running.Wait()
	if r.refused.Err() != nil {
		return
	}
	for _, k := range r.keepers {
		r.running.Go(func() { k.Leave(ctx) })
	}
	r.running.Wait()
}

func (r *rosters) close() {
	r.stop()
	r.running.Wait()
	for _, k := range r.keepers {
		k.Close()
	}
}
