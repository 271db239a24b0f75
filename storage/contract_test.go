package storage_test

import (
	"bytes"
	"context"
	"io"
	"math/rand/v2"
	"os"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"chunkline/deploy/testing/faults"
	"chunkline/deploy/testing/services"
	"chunkline/source/chunk"
	"chunkline/storage"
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

	{"SegmentRanges", segmentRanges},
	{"SegmentsListedAndRemoved", segmentsListedAndRemoved},
	{"SegmentCutInTransit", segmentCutInTransit},
	{"SegmentRemovalThatFails", segmentRemovalThatFails},
	{"SegmentDamagedInTransit", segmentDamagedInTransit},
	{"SegmentThatEndsEarly", segmentThatEndsEarly},

	{"EmptyObject", emptyObject},
	{"OddNames", oddNames},
	{"StoredMetadata", storedMetadata},
	{"StorageClass", storageClass},
	{"ObjectsOfOthers", objectsOfOthers},
	{"ObjectCopiedToAnotherKey", objectCopiedToAnotherKey},
	{"MetadataOfEachVersion", metadataOfEachVersion},
	{"WrongSettings", wrongSettings},
}

// TestContract holds every store to what Staging and Destination promise, both
// after a trial and without one. Where the promise leaves a store a choice, -v
// shows which it made.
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
	s3      *storage.S3
	proxy   *faults.S3Proxy
	raw     *minio.Client // bypasses the proxy and the package
	at      storage.Location
	dest    storage.Destination
	staging storage.Staging
}

func newFixture(t *testing.T, server *services.S3, folder string) *fixture {
	f := &fixture{T: t, server: server, at: storage.Location{Bucket: bucket}.Folder(folder)}
	f.proxy, f.raw = must(faults.NewS3Proxy(server.Endpoint))(t), must(server.Client())(t)
	t.Cleanup(f.proxy.Close)
	f.s3 = connect(t, f.proxy.Endpoint(), server.AccessKey, server.SecretKey)
	f.dest, f.staging = f.s3.Destination(f.at), f.s3.Staging(f.at)
	return f
}

func connect(t *testing.T, endpoint, accessKey, secretKey string) *storage.S3 {
	s3 := must(storage.NewS3(storage.S3Config{Endpoint: endpoint, Credentials: credentials.NewStaticV4(accessKey, secretKey, "")}))(t)
	t.Cleanup(s3.Close)
	return s3
}

// version is one generation of a file, with its bytes.
type version struct {
	storage.File
	data []byte
}

func newVersion(path string, n byte, size int) version {
	v := version{data: make([]byte, size)}
	v.Generation = chunk.Generation{Path: path, Created: time.Date(2026, 1, 2, 3, 4, int(n), 5, time.UTC), ID: "id-" + string('a'+rune(n))}
	_, _ = rand.NewChaCha8([32]byte{n}).Read(v.data) // it cannot fail
	return v
}

func (v version) write(replace *storage.Object) storage.Write {
	return storage.Write{File: v.File, Size: int64(len(v.data)), CRC: chunk.Checksum(v.data), Replace: replace, Within: 5 * time.Minute}
}

func content(data []byte) storage.Content {
	return storage.Content{Reader: bytes.NewReader(data), Size: int64(len(data)), CRC: chunk.Checksum(data)}
}

func (f *fixture) prepare(w storage.Write) storage.Put {
	f.Helper()
	return must(f.dest.Prepare(f.Context(), w))(f.T)
}

func (f *fixture) put(v version, replace *storage.Object) error {
	f.Helper()
	return f.prepare(v.write(replace))(f.Context(), bytes.NewReader(v.data))
}

// publish writes v over whatever is at its path.
func (f *fixture) publish(v version) *storage.Object {
	f.Helper()
	check(f.T, f.put(v, f.stat(v.Path)))
	return f.stat(v.Path)
}

func (f *fixture) stat(path string) *storage.Object {
	f.Helper()
	return must(f.dest.Look(f.Context(), path))(f.T)
}

func (f *fixture) wantObject(v version) {
	f.Helper()
	o := f.stat(v.Path)
	if o == nil || o.Generation == nil || o.Generation.Path != v.Path || o.Generation.Compare(v.Generation) != 0 ||
		o.Size != int64(len(v.data)) || o.CRC != nil && *o.CRC != chunk.Checksum(v.data) {
		f.Fatalf("a stat of %q finds %+v, want generation %s of %d bytes", v.Path, o, v.ID, len(v.data))
	}
	object := must(f.raw.GetObject(f.Context(), bucket, f.at.Prefix+v.Path, minio.GetObjectOptions{}))(f.T)
	defer object.Close()
	if !bytes.Equal(must(io.ReadAll(object))(f.T), v.data) {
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

func wantKind(t *testing.T, err error, kinds ...storage.Kind) {
	t.Helper()
	for _, kind := range kinds {
		if err != nil && storage.KindOf(err) == kind {
			return
		}
	}
	t.Fatalf("got %v (%v), want an error of kind %v", err, storage.KindOf(err), kinds)
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		check(t, err)
		return value
	}
}
