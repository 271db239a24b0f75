package s3_test

import (
	"testing"

	"github.com/minio/minio-go/v7"

	"chunkline/deploy/testing/faults"
	"chunkline/source/roster"
)

// identify returns the id that another worker finds in the fixture's folder.
func (f *fixture) identify(remembered string) string {
	store := connect(f.T, f.at.String(), f.proxy.Endpoint(), f.server.AccessKey, f.server.SecretKey)
	if err := store.Identify(f.Context(), remembered); err != nil || !roster.IsSiteID(store.ID()) {
		f.Errorf("got the id %q and %v", store.ID(), err)
	}
	return store.ID()
}

func idLastsAndIsRestored(f *fixture) {
	first := f.identify("")
	if again := f.identify(""); again != first {
		f.Errorf("the id was %s, and is %s", first, again)
	}
	check(f.T, f.raw.RemoveObject(f.Context(), bucket, f.at.Prefix+".chunkline/id", minio.RemoveObjectOptions{}))
	if other := f.identify(""); other == first {
		f.Error("an emptied bucket has the same id, though no ledger remembers it")
	}
	if restored, later := f.identify(first), f.identify(""); restored != first || later != first {
		f.Errorf("the ledger remembers %s, and workers find %s and then %s", first, restored, later)
	}
}

func TestWorkersThatStartTogetherFindOneID(t *testing.T) {
	f := imitate(t, startStore(t), faults.Quirks{})
	gate, slow := faults.NewGate(), make(chan string, 1)
	defer gate.Release()
	f.proxy.SetRule(func(r faults.Request) faults.Action {
		if r.Size > 0 {
			return faults.Hold(gate)
		}
		return faults.Pass()
	})
	go func() { slow <- f.identify("") }()
	<-gate.Arrived()
	f.proxy.SetRule(nil)
	quick := f.identify("")
	gate.Release()
	if late := <-slow; late != quick {
		t.Errorf("one worker has the id %s, and the other %s", quick, late)
	}
}

func TestAnIDIsDerivedOnlyWhereNoneMayBeStored(t *testing.T) {
	server := startStore(t)
	writes := func(_ string, r faults.Request) bool { return r.Size > 0 }
	f, other := imitate(t, server, faults.Quirks{Deny: writes}), imitate(t, server, faults.Quirks{Deny: writes})
	if id := f.identify(""); id != f.identify("") || id == other.identify("") {
		t.Error("a derived id changes, or is the same for two destinations")
	}
	f = imitate(t, server, faults.Quirks{RejectCondition: true})
	f.identify("")
	must(f.raw.StatObject(t.Context(), bucket, f.at.Prefix+".chunkline/id", minio.StatObjectOptions{}))(t)
	f.proxy.Close()
	if err := f.dest.Identify(t.Context(), ""); err == nil {
		t.Errorf("an outage gives the id %q", f.dest.ID())
	}
}
