package journal

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"go.etcd.io/bbolt"

	"chunkline/source/internal/model"
)

// A site's id and group would take most of an entry's room. They are stored once, in a list that only grows, and an
// entry's receipts give a place in that list. The list's format belongs to entryVersion.
const signersKey = "answering/" // and the bucket's name

// signer is who gave a receipt.
type signer struct {
	Site   string `json:"site"`
	Group  string `json:"group"`
	Signed bool   `json:"signed,omitempty"`
}

// signers is the list, with the bytes that it was decoded from.
type signers struct {
	stored []byte
	list   []signer
}

// storedReceipts is the form that model.Entry.Receipts has in the journal.
type storedReceipts struct {
	Settled   map[model.Answer][]int `json:"settled,omitempty"`
	Unsettled []unsettled            `json:"pending,omitempty"`
}

type unsettled struct {
	Signer int           `json:"by"`
	Answer model.Answer  `json:"answer,omitempty"`
	Round  string        `json:"round,omitempty"`
	Asked  time.Time     `json:"asked,omitzero"`
	Resent *model.Resend `json:"resent,omitempty"`
}

func (j *Journal) signersKey() []byte { return append([]byte(signersKey), j.bucket...) }

// readSigners decodes the list only if it has changed, which another process may have done.
func (j *Journal) readSigners(meta getter) ([]signer, error) {
	stored := meta.Get(j.signersKey())
	if known := j.signers.Load(); known != nil && bytes.Equal(known.stored, stored) {
		return known.list, nil
	}
	read := &signers{stored: bytes.Clone(stored)}
	if stored != nil {
		if err := json.Unmarshal(stored, &read.list); err != nil {
			return nil, damaged(fmt.Errorf("the list of sites: %w", err))
		}
	}
	j.signers.Store(read)
	return read.list, nil
}

func (j *Journal) packReceipts(tx *bbolt.Tx, receipts []model.Receipt) (packed storedReceipts, err error) {
	if len(receipts) == 0 {
		return packed, nil
	}
	known, err := j.readSigners(tx.Bucket([]byte(metaBucket)))
	list := slices.Clip(known)
	packed.Settled = map[model.Answer][]int{}
	for _, r := range receipts {
		by := signer{r.Site, r.Group, r.Signed}
		i := slices.Index(list, by)
		if i < 0 {
			i, list = len(list), append(list, by)
		}
		if r.Answer.Settles() {
			packed.Settled[r.Answer] = append(packed.Settled[r.Answer], i)
		} else {
			packed.Unsettled = append(packed.Unsettled, unsettled{i, r.Answer, r.Round, r.Asked, r.Resent})
		}
	}
	if err != nil || len(list) == len(known) {
		return packed, err
	}
	value, _ := json.Marshal(list) // it holds only strings and booleans
	return packed, tx.Bucket([]byte(metaBucket)).Put(j.signersKey(), value)
}

func (j *Journal) unpackReceipts(meta getter, packed storedReceipts) (receipts []model.Receipt, err error) {
	if len(packed.Settled)+len(packed.Unsettled) == 0 {
		return nil, nil
	}
	list, err := j.readSigners(meta)
	add := func(u unsettled) {
		if u.Signer >= 0 && u.Signer < len(list) {
			by := list[u.Signer]
			receipts = append(receipts, model.Receipt{Site: by.Site, Group: by.Group, Signed: by.Signed, Answer: u.Answer, Round: u.Round, Asked: u.Asked, Resent: u.Resent})
		} else if err == nil {
			err = damaged(fmt.Errorf("a receipt is from site number %d, and the list of sites has %d", u.Signer, len(list)))
		}
	}
	receipts = make([]model.Receipt, 0, len(packed.Settled[model.Published])+len(packed.Unsettled))
	for answer, places := range packed.Settled {
		for _, i := range places {
			add(unsettled{Signer: i, Answer: answer})
		}
	}
	for _, u := range packed.Unsettled {
		add(u)
	}
	slices.SortFunc(receipts, func(a, b model.Receipt) int { return strings.Compare(a.Site, b.Site) })
	return receipts, err
}
