package azure

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/bloberror"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blockblob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/sas"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/service"

	"chunkline/storage"
)

const (
	// signatureLead is how long before its signing a SAS begins. An account's policy may demand a start.
	signatureLead = 5 * time.Minute
	// delegationLife is how long a user delegation key outlasts the first SAS that is signed with it.
	delegationLife = time.Hour
	// signingPause is how long no SAS is signed after the store has refused one, or a key for it.
	signingPause = 10 * time.Minute
)

// errCannotSign means that the credentials can make no SAS that the store takes. A SAS token itself never can.
var errCannotSign = errors.New("the credentials can sign no SAS")

// signer signs shared access signatures, with the account's key or with a user delegation key of an Entra identity.
type signer struct {
	account *service.Client
	entra   bool

	mu          sync.Mutex
	key         *service.UserDelegationCredential
	keyExpiry   time.Time // by the store's clock
	pausedUntil time.Time
}

// access is what a SAS allows.
type access struct{ read, write, remove bool }

// token returns the query of a SAS. Both times are by the store's clock.
func (s *signer) token(ctx context.Context, container string, allow access, now, expiry time.Time) (string, error) {
	s.mu.Lock()
	key, keyExpiry, paused := s.key, s.keyExpiry, time.Now().Before(s.pausedUntil)
	s.mu.Unlock()
	start, expiry := now.Add(-signatureLead).UTC(), expiry.UTC()
	if paused {
		return "", errCannotSign
	}
	if !s.entra {
		signed, err := s.account.GetSASURL(sas.AccountResourceTypes{Object: true}, sas.AccountPermissions{Read: allow.read, Write: allow.write, Delete: allow.remove},
			expiry, &service.GetSASURLOptions{StartTime: &start})
		if errors.Is(err, bloberror.MissingSharedKeyCredential) {
			return "", errCannotSign
		}
		_, query, _ := strings.Cut(signed, "?")
		return query, harmless("sign a request", err)
	}
	if expiry.After(keyExpiry) {
		var err error
		if key, err = s.delegate(ctx, start, expiry.Add(delegationLife)); err != nil {
			return "", err
		}
	}
	permissions := sas.ContainerPermissions{Read: allow.read, Write: allow.write, Delete: allow.remove}
	query, err := sas.BlobSignatureValues{ContainerName: container, Permissions: permissions.String(), StartTime: start, ExpiryTime: expiry}.SignWithUserDelegation(key)
	return query.Encode(), harmless("sign a request", err)
}

// delegate fetches a user delegation key. A role that is assigned on the container alone does not allow that.
func (s *signer) delegate(ctx context.Context, start, expiry time.Time) (*service.UserDelegationCredential, error) {
	key, err := s.account.GetUserDelegationCredential(ctx, service.KeyInfo{Start: new(start.Format(sas.TimeFormat)), Expiry: new(expiry.Format(sas.TimeFormat))}, nil)
	if err = harmless("get a user delegation key", err); storage.KindOf(err) == storage.Refused || answerOf(err).unauthorized() {
		s.pause()
		return nil, errCannotSign
	} else if err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.key, s.keyExpiry = key, expiry.Truncate(time.Second)
	return key, nil
}

// pause also forgets the key, which may have been revoked.
func (s *signer) pause() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.key, s.keyExpiry, s.pausedUntil = nil, time.Time{}, time.Now().Add(signingPause)
}

// permit is a blob's client whose requests the store takes only until a time on its own clock.
type permit struct {
	*blockblob.Client
	expiry time.Time
}

// sign returns a permit that lasts for at most the given time. It may fail with errCannotSign.
func (s Store) sign(ctx context.Context, name string, allow access, within time.Duration) (permit, error) {
	now, err := s.now(ctx)
	if err != nil {
		return permit{}, err
	}
	expiry := now.Add(within).Truncate(time.Second)
	token, err := s.signer.token(ctx, s.Container, allow, now, expiry)
	if err != nil {
		return permit{}, err
	}
	signed, err := blockblob.NewClientWithNoCredential(s.blob(name).URL()+"?"+token, &blockblob.ClientOptions{ClientOptions: s.transport.options()})
	return permit{signed, expiry}, harmless("sign a request", err)
}

// ofSigned returns the failure of a request under a permit. That is ErrExpired if the permit has run out, and
// errCannotSign if the store objects to it otherwise. Neither has had an effect.
func (s Store) ofSigned(op string, p permit, err error) error {
	a, why := answerOf(err), storage.ErrExpired
	if !a.unauthorized() || a.code == "" {
		return err
	}
	if a.date.Add(time.Second).Before(p.expiry) { // the date of an answer may be a second old
		why = errCannotSign
		s.signer.pause()
	}
	return &storage.Error{Op: op, Kind: storage.Unavailable, Err: fmt.Errorf("%w: %w", why, a)}
}
