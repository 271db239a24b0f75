package s3_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"io"
	"os"
	"path"
	"strings"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"chunkline/deploy/testing/faults"
	"chunkline/deploy/testing/services"
	"chunkline/source/chunk"
	"chunkline/storage"
	"chunkline/storage/s3"
	"chunkline/storage/storagetest"
)

const bucket = "contract"

type store struct {
	name  string
	start func(context.Context, string) (*services.S3, error)
	// What a trial must find, as words of the findings' sentences.
	p1, p2 string
}

var contract = []struct {
	name string
	test func(*fixture)
}{
	{"Trial", trialFindsWhatIsKnown},

	{"PutNeedsAnEmptyPath", putNeedsAnEmptyPath},
	{"PutNeedsTheObjectItReplaces", putNeedsTheObjectItReplaces},
	{"PutOverARemovedObject", putOverARemovedObject},
	{"PutExpires", putExpires},
	{"PutDamagedInTransit", putDamagedInTransit},
	{"PutThatEndsEarly", putThatEndsEarly},
	{"PutWithALostReply", putWithALostReply},

	{"SmallFilesArrive", smallFilesArrive},
	{"StalledWriterIsFenced", stalledWriterIsFenced},

	{"UploadIsInvisibleUntilComplete", uploadIsInvisibleUntilComplete},
	{"NothingAfterAbort", nothingAfterAbort},
	{"AbortAfterComplete", abortAfterComplete},
	{"CompleteRepeated", completeRepeated},
	{"OldCompleteAfterNewerPut", oldCompleteAfterNewerPut},
	{"CompleteExpires", completeExpires},
	{"UploadInUse", uploadInUse},
	{"BadParts", badParts},
	{"ListUploads", listUploads},
	{"PartDamagedInTransit", partDamagedInTransit},
	{"PartThatEndsEarly", partThatEndsEarly},

	{"SegmentCutInTransit", segmentCutInTransit},
	{"SegmentRemovalThatFails", segmentRemovalThatFails},
	{"SegmentDamagedInTransit", segmentDamagedInTransit},

	{"EmptyObject", emptyObject},
	{"OddNames", oddNames},
	{"StoredMetadata", storedMetadata},
	{"StorageClass", storageClass},
	{"ObjectsOfOthers", objectsOfOthers},
	{"ObjectCopiedToAnotherKey", objectCopiedToAnotherKey},
	{"MetadataOfEachVersion", metadataOfEachVersion},
	{"KeptCopyIsTheSame", keptCopyIsTheSame},
	{"StalledCopyIsFenced", stalledCopyIsFenced},
	{"AbandonedCopy", abandonedCopy},
	{"RefusedCopyNamesThePermission", refusedCopyNamesThePermission},
	{"EditThatKeepsTheMetadata", editThatKeepsTheMetadata},
	{"EditedCountsFromTheSetUp", editedCountsFromTheSetUp},
	{"WrongSettings", wrongSettings},
	{"IDLastsAndIsRestored", idLastsAndIsRestored},
}

// TestContract holds every store to the shared contract, and to what its single requests
// must do, both after a trial and without one. Where a store has a choice, -v shows which it made.
func TestContract(t *testing.T) {
	stores := []store{{"embedded", services.StartEmbeddedS3, byCRC, honours}}
	if must(services.Selected())(t) == services.Real {
		stores = append(stores,
			store{"MinIO", services.StartMinIO, byCRC, honours},
			store{"SeaweedFS", services.StartSeaweedFS, byMD5, honours},
			store{"Garage", services.StartGarage, byCRC, ignores})
	}
	if os.Getenv(services.EnvCeph) != "" {
		stores = append(stores, store{"Ceph", services.StartCeph, byMD5, honours})
	}
	for _, s := range stores {
		t.Run(s.name, func(t *testing.T) {
			t.Parallel()
			server := must(s.start(t.Context(), t.TempDir()))(t)
			t.Cleanup(server.Stop)
			check(t, server.CreateBucket(t.Context(), bucket))
			if s.name == "embedded" || s.name == "MinIO" { // the cases need drafts, and any name that a file may have
				t.Run("Target", func(t *testing.T) {
					storagetest.RunTarget(t, func(t *testing.T) storagetest.Site { return newSite(t, server) })
				})
			}
			for _, mode := range []string{"tried", "untried"} {
				t.Run("Staging/"+mode, func(t *testing.T) {
					storagetest.RunStaging(t, func(t *testing.T) storage.Staging {
						f := newFixture(t, server, path.Base(t.Name())+"-"+mode)
						if mode == "tried" {
							must(f.dest.Try(t.Context(), storage.Use{Stages: true}))(t)
						}
						return f.staging
					})
				})
			}
			for _, c := range contract {
				for _, mode := range []string{"tried", "untried"} {
					t.Run(c.name+"/"+mode, func(t *testing.T) {
						t.Parallel()
						f := newFixture(t, server, c.name+"-"+mode)
						if f.store = s; mode == "tried" {
							f.try()
						}
						c.test(f)
					})
				}
			}
		})
	}
}

// fixture is a folder of a store, reached through a proxy of its own.
type fixture struct {
	*testing.T
	store   store
	server  *services.S3
	proxy   *faults.S3Proxy
	raw     *minio.Client // bypasses the proxy and the package
	at      s3.Location
	dest    s3.Store
	staging storage.Staging
}

func newFixture(t *testing.T, server *services.S3, folder string) *fixture {
	f := &fixture{T: t, server: server, at: s3.Location{Bucket: bucket, Prefix: folder + "/"}}
	f.proxy, f.raw = must(faults.NewS3Proxy(server.Endpoint))(t), must(server.Client())(t)
	t.Cleanup(f.proxy.Close)
	f.dest = connect(t, f.at.String(), f.proxy.Endpoint(), server.AccessKey, server.SecretKey)
	f.staging = f.dest.Staging("")
	return f
}

func connect(t *testing.T, url, endpoint, accessKey, secretKey string) s3.Store {
	return open(t, url, s3.Config{Endpoint: endpoint, Credentials: credentials.NewStaticV4(accessKey, secretKey, "")})
}

func open(t *testing.T, url string, c s3.Config) s3.Store {
	store := must(s3.Open(url, c))(t)
	t.Cleanup(store.Close)
	return store
}

// newSite returns a bucket of its own, since one case removes it.
func newSite(t *testing.T, server *services.S3) storagetest.Site {
	name := "site-" + strings.ToLower(rand.Text())
	check(t, server.CreateBucket(t.Context(), name))
	store := connect(t, "s3://"+name+"/files", server.Endpoint, server.AccessKey, server.SecretKey)
	must(store.Setup(t.Context()))(t)
	must(store.Try(t.Context(), storage.Use{Publishes: true}))(t)
	return storagetest.Site{
		Store:  store,
		Remove: func() error { return must(server.Client())(t).RemoveBucket(t.Context(), name) },
		Write: func(path string, data []byte) error {
			_, err := must(server.Client())(t).PutObject(t.Context(), name, "files/"+path, bytes.NewReader(data), int64(len(data)), minio.PutObjectOptions{})
			return err
		},
		Backdate: func(age time.Duration, begin func()) { store.Backdate(t, age, begin) },
	}
}

func (f *fixture) prepare(w storage.Write) s3.Put {
	f.Helper()
	return must(f.dest.Prepare(f.Context(), w))(f.T)
}

func (f *fixture) put(v version, replace *storage.Object) error {
	f.Helper()
	return f.prepare(v.Write(replace))(f.Context(), bytes.NewReader(v.Data))
}

// publish writes v over whatever is at its path.
func (f *fixture) publish(v version) *storage.Object {
	f.Helper()
	check(f.T, f.put(v, f.stat(v.Path)))
	return f.stat(v.Path)
}

func (f *fixture) stat(path string) *storage.Object {
	f.Helper()
	return must(f.dest.Stat(f.Context(), path))(f.T)
}

func (f *fixture) wantObject(v version) {
	f.Helper()
	o := f.stat(v.Path)
	if o == nil || o.Generation == nil || o.Generation.Path != v.Path || o.Generation.Compare(v.Generation) != 0 ||
		o.Size != int64(len(v.Data)) || o.CRC != nil && *o.CRC != chunk.Checksum(v.Data) {
		f.Fatalf("a stat of %q finds %+v, want generation %s of %d bytes", v.Path, o, v.ID, len(v.Data))
	}
	object := must(f.raw.GetObject(f.Context(), bucket, f.at.Prefix+v.Path, minio.GetObjectOptions{}))(f.T)
	defer object.Close()
	if !bytes.Equal(must(io.ReadAll(object))(f.T), v.Data) {
		f.Fatalf("%q does not hold the bytes of generation %s", v.Path, v.ID)
	}
}

func (f *fixture) wantNothing(path string) {
	f.Helper()
	if o := f.stat(path); o != nil {
		f.Fatalf("%q holds %+v, want nothing", path, o)
	}
}

// disturb applies action to every request for op.
func (f *fixture) disturb(op faults.Op, action faults.Action) {
	f.proxy.SetRule(func(r faults.Request) faults.Action {
		if r.Op == op {
			return action
		}
		return faults.Pass()
	})
}

type version = storagetest.Version

var (
	newVersion, content, oddPaths  = storagetest.NewVersion, storagetest.Content, storagetest.OddPaths
	check, wantKind, wantPublished = storagetest.Check, storagetest.WantKind, storagetest.WantPublished
)

func must[T any](value T, err error) func(*testing.T) T { return storagetest.Must(value, err) }
