package s3_test

import (
	"bytes"
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"chunkline/deploy/testing/faults"
	"chunkline/deploy/testing/services"
	"chunkline/storage"
	"chunkline/storage/dir"
	"chunkline/storage/s3"
)

var anyWrite = []faults.Op{faults.OpPut, faults.OpUploadPart}

// imitations are the stores that cannot be started here.
var imitations = []struct {
	name   string
	quirks faults.Quirks
	p1, p2 string
}{
	{"Sound", faults.Quirks{}, byCRC, honours},
	{"IgnoresCRC", faults.Quirks{IgnoreCRC: anyWrite}, byMD5, honours},
	{"IgnoresCRCOfPuts", faults.Quirks{IgnoreCRC: anyWrite[:1]}, byMD5, honours},
	{"IgnoresCRCOfParts", faults.Quirks{IgnoreCRC: anyWrite[1:]}, byMD5, honours},
	{"RejectsCRC", faults.Quirks{RejectCRC: true}, byMD5, honours},
	{"IgnoresConditions", faults.Quirks{IgnoreCondition: true}, byCRC, ignores},
	{"RejectsConditions", faults.Quirks{RejectCondition: true}, byCRC, refuses},
	{"UnquotedIfMatch", faults.Quirks{UnquotedIfMatch: true}, byCRC, honours},
	{"AliasesUploads", faults.Quirks{AliasUploads: true, RejectBothSums: true}, byCRC, honours},
}

// shared is the server of the tests that need no particular one. TestMain starts it.
var shared *services.S3

// startStore makes the test parallel, and returns the shared server.
func startStore(t *testing.T) *services.S3 {
	t.Parallel()
	return shared
}

// imitate gives a fixture whose proxy stands before an imitation.
func imitate(t *testing.T, server *services.S3, q faults.Quirks) *fixture {
	imitation := must(faults.Imitate(server.Endpoint, server.AccessKey, server.SecretKey, server.Region, q))(t)
	t.Cleanup(imitation.Close)
	f := newFixture(t, server.Via(imitation.URL), fmt.Sprint(strings.ReplaceAll(t.Name(), "/", "-"), "-", rand.Uint32()))
	f.server, f.raw = server, must(server.Client())(t)
	return f
}

func TestImitatedStoresAreSafeWithAndWithoutATrial(t *testing.T) {
	server := startStore(t)
	for _, s := range imitations {
		for name, test := range map[string]func(*fixture){
			"PutNeedsAnEmptyPath": putNeedsAnEmptyPath, "PutNeedsTheObjectItReplaces": putNeedsTheObjectItReplaces,
			"DamageIsRefused": damageIsRefused, "LiveUploadIsNoOrphan": liveUploadIsNoOrphan,
		} {
			t.Run(s.name+"/"+name+"/untried", func(t *testing.T) {
				t.Parallel()
				test(imitate(t, server, s.quirks))
			})
			t.Run(s.name+"/"+name+"/tried", func(t *testing.T) {
				t.Parallel()
				f := imitate(t, server, s.quirks)
				found := f.try()
				f.wantFindings(found, s.p1, s.p2)
				if p6 := found.P6; p6.Weaker != s.quirks.AliasUploads {
					t.Error(p6)
				}
				f.wantNoLeftovers()
				test(f)
			})
		}
	}
}

// damageIsRefused flips a byte of each kind of write, and then repeats it.
func damageIsRefused(f *fixture) {
	v := newVersion("a", 1, 100_000)
	u := upload{version: newVersion("b", 1, len(v.Data)), parts: []storage.Part{{Number: 1, CRC: new(content(v.Data).CRC)}}}
	u.Upload = f.create(u.version)
	for op, write := range map[string]func() error{
		"PUT":     func() error { return f.put(v, nil) },
		"segment": func() error { return f.staging.Put(f.Context(), "s", content(v.Data)) },
		"part": func() (err error) {
			u.parts[0].ETag, err = f.dest.PutPart(f.Context(), u.Upload, 1, content(v.Data))
			return err
		},
	} {
		f.proxy.SetRule(func(faults.Request) faults.Action { return faults.FlipRequest(500) })
		if err := write(); storage.KindOf(err) != storage.Unavailable {
			f.Fatalf("a damaged %s gives %v", op, err)
		}
		f.proxy.SetRule(nil)
		check(f.T, write())
	}
	check(f.T, f.complete(u))
	f.wantObject(v)
	f.wantObject(u.version)
	if !bytes.Equal(must(f.read("s", 0, int64(len(v.Data))))(f.T), v.Data) {
		f.Error("the segment is damaged")
	}
}

// liveUploadIsNoOrphan does what a sweep does: it aborts what is listed under an id that it does not know.
func liveUploadIsNoOrphan(f *fixture) {
	empty, u := f.create(newVersion("empty", 1, 0)), f.upload(newVersion("a", 1, 1000))
	for _, listed := range append(f.uploads(""), f.uploads("a")...) {
		if listed != u.Upload && listed != empty {
			check(f.T, f.dest.Abort(f.Context(), listed))
		}
	}
	f.wantParts(empty)
	check(f.T, f.complete(u))
	f.wantObject(u.version)
}

func TestATriedStoreGetsNoNeedlessChecks(t *testing.T) {
	f := imitate(t, startStore(t), faults.Quirks{})
	f.try()
	f.proxy.ResetLog()
	check(t, f.put(newVersion("a", 1, 1000), nil))
	check(t, f.staging.Put(t.Context(), "s", content([]byte("segment"))))
	f.upload(newVersion("b", 1, 1000))
	for _, e := range f.proxy.Log() {
		if e.Op == faults.OpHead || e.Header.Get("Content-Md5") != "" {
			t.Errorf("%s %s has the headers %v", e.Op, e.Key, e.Header)
		}
	}
}

func TestFindingsHoldForTheirOwnBucket(t *testing.T) {
	f := imitate(t, startStore(t), faults.Quirks{})
	at := func(url string) s3.Store {
		return connect(t, url, f.proxy.Endpoint(), f.server.AccessKey, f.server.SecretKey)
	}
	suffix := strconv.FormatUint(rand.Uint64(), 36)
	staging, other := at("s3://staging-"+suffix+"/chunks"), at("s3://other-"+suffix)
	for _, at := range []s3.Store{staging, other} {
		check(t, f.server.CreateBucket(t.Context(), at.Bucket))
	}
	stores := must(storage.NewStores(must(dir.Open("file://"+t.TempDir()))(t), staging))(t)
	if found := must(stores.Try(t.Context()))(t); found.Weaker() {
		t.Errorf("for a directory the findings are %+v", found)
	}
	for _, e := range f.proxy.Log() {
		if e.Bucket != staging.Bucket || e.Key != "" && !strings.HasPrefix(e.Key, "chunks/.chunkline/trial/") {
			t.Errorf("the trial used %s/%s", e.Bucket, e.Key)
		}
	}
	for at, wantMD5 := range map[s3.Store]bool{staging: false, other: true} {
		f.proxy.ResetLog()
		check(t, at.Staging("").Put(t.Context(), "s", content([]byte("segment"))))
		if sent := f.proxy.Log()[0].Header.Get("Content-Md5") != ""; sent != wantMD5 {
			t.Errorf("Content-MD5 is sent to %s: %t", at, sent)
		}
	}
}

func TestTrialThatThePolicyForbidsLeavesTheFallbackChecks(t *testing.T) {
	server := startStore(t)
	for name, deny := range map[string]func(string, faults.Request) bool{
		"Writing":    func(method string, r faults.Request) bool { return r.Op == faults.OpTrial && method == http.MethodPut },
		"Removing":   func(method string, _ faults.Request) bool { return method == http.MethodDelete },
		"Versioning": func(_ string, r faults.Request) bool { return r.Op == faults.OpOther },
	} {
		t.Run(name, func(t *testing.T) {
			f := imitate(t, server, faults.Quirks{IgnoreCRC: anyWrite, IgnoreCondition: true, Deny: deny})
			found, err := f.dest.Try(t.Context(), bothUses)
			if !storage.Denied(err) {
				t.Errorf("the trial gives %v", err)
			}
			if name == "Versioning" { // uploads leave no version, so they are tried all the same
				f.wantFindings(found, byMD5, "AccessDenied")
			} else {
				f.wantFindings(found, "AccessDenied", untestedUploads)
			}
			f.wantNoLeftovers()
			damageIsRefused(f)
			wantKind(t, f.put(newVersion("a", 0, 100), nil), storage.Changed)
		})
	}
}

func TestTrialOutlastsATransientConflict(t *testing.T) {
	f, refused := imitate(t, startStore(t), faults.Quirks{}), false
	f.proxy.SetRule(func(r faults.Request) faults.Action {
		if r.Size > 0 && !refused {
			refused = true
			return faults.Refuse(http.StatusConflict, "ExistingObjectIsDirectory")
		}
		return faults.Pass()
	})
	f.wantFindings(f.try(), byCRC, honours)
}

// The faults are those of the chaos run, and a passing NotImplemented or conflict.
func TestTransientFaultsLeadToNoWrongFinding(t *testing.T) {
	server := startStore(t)
	for i, s := range imitations {
		t.Run(s.name, func(t *testing.T) {
			t.Parallel()
			f, random := imitate(t, server, s.quirks), rand.New(rand.NewPCG(uint64(i), 1))
			calm, unimplemented := 0, false
			f.proxy.SetRule(func(r faults.Request) faults.Action {
				if calm++; calm < 5 && random.IntN(3) > 0 {
					return faults.Pass()
				}
				calm = 0
				offset := random.Int64N(200)
				actions := []faults.Action{
					faults.Refuse(http.StatusServiceUnavailable, "SlowDown"), faults.Refuse(http.StatusInternalServerError, "InternalError"),
					faults.Refuse(http.StatusConflict, "ExistingObjectIsDirectory"),
					faults.Cut(), faults.DropReply(), faults.FlipRequest(offset), faults.FlipResponse(offset),
					faults.TruncateRequest(offset), faults.TruncateResponse(offset),
				}
				if r.Header.Get("If-Match") != "" && !unimplemented {
					unimplemented = true
					return faults.Refuse(http.StatusNotImplemented, "NotImplemented")
				}
				return actions[random.IntN(len(actions))]
			})
			for range 20 {
				found, err := f.dest.Try(t.Context(), bothUses)
				if err == nil {
					f.wantFindings(found, s.p1, s.p2)
					if p6 := found.P6; p6.Weaker != s.quirks.AliasUploads {
						t.Error(p6)
					}
					f.proxy.SetRule(nil)
					damageIsRefused(f)
					return
				}
				for sentence, right := range map[string]string{found.P1.Sentence: s.p1, found.P2.Sentence: s.p2} {
					if !strings.Contains(sentence, right) && !strings.Contains(sentence, untested) {
						t.Fatalf("after %v the finding is %q", err, sentence)
					}
				}
			}
			t.Fatal("no trial came to an end")
		})
	}
}

func TestTrialThatIsInterruptedCleansUp(t *testing.T) {
	server := startStore(t)
	for _, requests := range []int{4, 9, 14, 17} {
		t.Run(fmt.Sprint(requests), func(t *testing.T) {
			f := imitate(t, server, faults.Quirks{})
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			gate, destination := faults.NewGate(), f.at.Prefix+".chunkline/"
			f.proxy.SetRule(func(r faults.Request) faults.Action {
				if requests--; requests <= 0 && ctx.Err() == nil && r.Size > 0 && strings.HasPrefix(r.Key, destination) {
					cancel()
					return faults.Hold(gate)
				}
				return faults.Pass()
			})
			if _, err := f.dest.Try(ctx, storage.Use{Publishes: true}); err == nil {
				t.Error("the trial reports no error")
			}
			f.wantNoLeftovers()
		})
	}
}
