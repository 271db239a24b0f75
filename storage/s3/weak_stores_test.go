package s3_test

import (
	"errors"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/minio/minio-go/v7/pkg/credentials"

	"chunkline/deploy/testing/faults"
	"chunkline/storage"
	"chunkline/storage/s3"
)

func presigned(_ string, r faults.Request) bool { return r.Presigned }

func TestSmallFilesAreSafeOnStoresThatCannotFenceAPut(t *testing.T) {
	server := startStore(t)
	for name, s := range map[string]struct {
		quirks faults.Quirks
		p1, p2 string
	}{
		"Garage":           {faults.Quirks{IgnoreCondition: true, RejectEmptyPart: true}, byCRC, ignores},
		"RejectsCondition": {faults.Quirks{RejectCondition: true}, byCRC, refuses},
		"IgnoresExpiry":    {faults.Quirks{IgnoreExpiry: true}, byCRC, neverExpires},
		"DeniesPresigning": {faults.Quirks{Deny: presigned}, byCRC, noPresigning},
		"ChecksNothing":    {faults.Quirks{IgnoreCRC: anyWrite, IgnoreMD5: true}, byETag, honours},
		"Encrypts":         {faults.Quirks{IgnoreCondition: true, OpaqueETags: true}, byCRC, ignores},
	} {
		for _, mode := range []string{"untried", "tried"} {
			t.Run(name+"/"+mode, func(t *testing.T) {
				t.Parallel()
				f := imitate(t, server, s.quirks)
				if mode == "tried" {
					found := f.try()
					f.wantFindings(found, s.p1, s.p2)
					check(t, found.Refusal())
					f.wantNoLeftovers()
				}
				_, err := f.target().Begin(t.Context(), storage.Lease{}, newVersion("a", 1, 1).Write(nil))
				if !errors.Is(err, storage.ErrNeedsUpload) {
					t.Errorf("beginning a draft gives %v", err)
				}
				damagedSmallFileIsNotPublished(f)
				stalledWriterIsFenced(f)
				smallFilesArrive(f)
			})
		}
	}
}

func damagedSmallFileIsNotPublished(f *fixture) {
	f.proxy.SetRule(func(r faults.Request) faults.Action {
		if r.Size == 1000 {
			return faults.FlipRequest(500)
		}
		return faults.Pass()
	})
	for range 2 { // the first teaches a worker that has had no trial
		wantKind(f.T, f.writeSmall(newVersion("damaged", 1, 1000), unrecorded), storage.Unavailable)
		f.wantNothing("damaged")
	}
	f.proxy.SetRule(nil)
}

func TestSmallFileIsOneRequestWhereAPutIsFenced(t *testing.T) {
	f, v := imitate(t, startStore(t), faults.Quirks{}), newVersion("a", 1, 1000)
	f.try()
	f.proxy.ResetLog()
	draft := must(f.target().Begin(t.Context(), storage.Lease{}, v.Write(nil)))(t)
	check(t, draft.Append(t.Context(), content(v.Data)))
	check(t, draft.Publish(t.Context()))
	if log := f.proxy.Log(); len(log) != 1 {
		t.Errorf("the requests were %+v", log)
	}
	f.wantObject(v)
}

func (f *fixture) acceptUnsafe() {
	f.dest = open(f.T, f.at.String(), s3.Config{
		Endpoint: f.proxy.Endpoint(), Credentials: credentials.NewStaticV4(f.server.AccessKey, f.server.SecretKey, ""), AcceptUnsafe: true,
	})
}

var hidesDamage = faults.Quirks{IgnoreCRC: anyWrite, IgnoreMD5: true, OpaqueETags: true}

func TestUnsafeStoreIsRefusedUnlessAccepted(t *testing.T) {
	server := startStore(t)
	for name, s := range map[string]struct {
		quirks       faults.Quirks
		p1, p2, says string
	}{
		"HidesDamage":  {hidesDamage, unchecked, honours, unchecked},
		"IgnoresAbort": {faults.Quirks{IgnoreAbort: true}, byCRC, neverAborts, neverAborts},
		"NoEmptyFiles": {faults.Quirks{IgnoreExpiry: true, RejectEmptyPart: true}, byCRC, noEmptyFiles, noEmptyFiles},
	} {
		t.Run(name, func(t *testing.T) {
			f := imitate(t, server, s.quirks)
			found := f.try()
			f.wantFindings(found, s.p1, s.p2)
			if err := found.Refusal(); !errors.Is(err, storage.ErrUnsafe) || !strings.Contains(err.Error(), s.says) {
				t.Errorf("the refusal is %v", err)
			}
			f.acceptUnsafe()
			found = f.try()
			f.wantFindings(found, s.p1, s.p2)
			check(t, found.Refusal())
			smallFilesArrive(f)
		})
	}
}

func TestStoreThatHidesDamageIsFoundOutWithoutATrial(t *testing.T) {
	f, v := imitate(t, startStore(t), hidesDamage), newVersion("a", 1, 1000)
	wantKind(t, f.writeSmall(v, unrecorded), storage.Unavailable)
	if err := f.writeSmall(v, unrecorded); !errors.Is(err, storage.ErrUnsafe) {
		t.Errorf("the second write gives %v", err)
	}
	f.wantNothing("a")
}

func TestPolicyThatComesToDenyPresigning(t *testing.T) {
	var policy atomic.Bool
	f := imitate(t, startStore(t), faults.Quirks{Deny: func(method string, r faults.Request) bool {
		return policy.Load() && r.Presigned || strings.HasSuffix(r.Key, "/forbidden") && method != http.MethodHead
	}})
	f.try()
	putsFor := func(path string) int {
		f.proxy.ResetLog()
		v := newVersion(path, 1, 1000)
		check(t, f.writeSmall(v, unrecorded))
		f.wantObject(v)
		return f.proxy.Count(faults.OpPut)
	}
	if err := f.writeSmall(newVersion("forbidden", 1, 1000), unrecorded); !storage.Denied(err) {
		t.Errorf("a forbidden path gives %v", err)
	}
	if putsFor("a") != 1 {
		t.Error("one forbidden path has ended the use of PUTs")
	}
	policy.Store(true)
	if first, second := putsFor("b"), putsFor("c"); first != 1 || second != 0 {
		t.Errorf("under the policy, two files were offered in %d and %d PUTs", first, second)
	}
}

func TestSmallFilesNeedNoPermissionButToReadAndWrite(t *testing.T) {
	f := imitate(t, startStore(t), faults.Quirks{OpaqueETags: true, Deny: func(method string, r faults.Request) bool {
		return method == http.MethodDelete || r.Op == faults.OpTrial || r.Op == faults.OpListParts || r.Op == faults.OpListUploads
	}})
	found, err := f.dest.Try(t.Context(), bothUses)
	if !storage.Denied(err) {
		t.Errorf("the trial gives %v", err)
	}
	check(t, found.Refusal())
	smallFilesArrive(f)
}

func TestRequesterPaysBucketIsRefusedByName(t *testing.T) {
	server := startStore(t)
	for name, quirks := range map[string]faults.Quirks{
		"Requester Pays": {RequesterPays: true},
		"AccessDenied":   {Deny: func(string, faults.Request) bool { return true }},
	} {
		f := imitate(t, server, quirks)
		if permanent, err := f.dest.Setup(t.Context()); !permanent || !strings.Contains(err.Error(), name) {
			t.Errorf("Setup gives %v (permanent: %t), want it to name %s", err, permanent, name)
		}
	}
}

func TestDirectoryBucketIsRefusedByName(t *testing.T) {
	for _, url := range []string{"s3://files--usw2-az1--x-s3", "s3://files--usw2-lax1-az1--x-s3/in", "s3://point--usw2-az1--xa-s3/in"} {
		if _, err := s3.ParseLocation(url); err == nil || !strings.Contains(err.Error(), "S3 Express") {
			t.Errorf("%s gives %v", url, err)
		}
	}
	must(s3.ParseLocation("s3://files-x-s3/a--x-s3"))(t)
}

func TestLaterTrialReplacesTheFindings(t *testing.T) {
	var policy atomic.Bool
	f := imitate(t, startStore(t), faults.Quirks{Deny: func(_ string, r faults.Request) bool { return policy.Load() && r.Presigned }})
	for _, denies := range []bool{false, true, false} {
		policy.Store(denies)
		if f.try(); f.dest.UsesPut() == denies {
			t.Errorf("with the policy at %t, the findings are those of the trial before", denies)
		}
	}
}
