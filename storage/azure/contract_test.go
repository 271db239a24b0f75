package azure_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/streaming"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blockblob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"

	"chunkline/deploy/testing/faults"
	"chunkline/deploy/testing/services"
	"chunkline/source/chunk"
	"chunkline/storage"
	"chunkline/storage/azure"
	"chunkline/storage/storagetest"
)

var (
	check    = storagetest.Check
	wantKind = storagetest.WantKind
)

func must[T any](value T, err error) func(*testing.T) T { return storagetest.Must(value, err) }

var (
	scratch string
	started *services.Azure
	// azurite is started by the first test that needs it.
	azurite = sync.OnceValues(func() (_ *services.Azure, err error) {
		started, err = services.StartAzurite(context.Background(), scratch)
		return started, err
	})
)

func TestMain(m *testing.M) {
	name, setting, _ := strings.Cut(services.AzureOffline, "=")
	err := os.Setenv(name, setting)
	if err == nil {
		scratch, err = os.MkdirTemp("", "chunkline-azure-")
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	defer os.RemoveAll(scratch) //nolint:errcheck // it is a temporary folder
	if m.Run(); started != nil {
		started.Stop()
	}
}

func needRealServices(t *testing.T) {
	t.Helper()
	if must(services.Selected())(t) != services.Real {
		t.Skip("Azurite runs with " + services.EnvServices + "=real")
	}
}

// fixture is a store in a folder of a new container, behind a proxy.
type fixture struct {
	*testing.T
	azure.Store
	target  storage.Target
	blobs   *container.Client
	proxy   *faults.S3Proxy
	account *services.Azure
	// shift is added to the dates of the store's answers.
	shift atomic.Int64
}

const folder = "in coming/"

// withKey and withSAS are the permissions of a fixture's SAS token, where the first is none but the account's key.
const withKey, withSAS = "", "rcwdl"

func newFixture(t *testing.T, permissions string) *fixture {
	t.Helper()
	needRealServices(t)
	server, name := must(azurite())(t), strings.ToLower(rand.Text())
	f := &fixture{T: t, blobs: server.Container(name), proxy: must(faults.NewS3Proxy(server.Server))(t)}
	t.Cleanup(f.proxy.Close)
	must(f.blobs.Create(t.Context(), nil))(t)
	f.account = server.Via(f.proxy.Endpoint())
	config := azure.Config{Account: services.AzureAccount, Endpoint: f.account.Endpoint(), Key: server.Key}
	if permissions != withKey {
		config = azure.Config{Endpoint: config.Endpoint, SAS: "?" + must(server.WithSAS(name, permissions))(t).SAS}
	}
	f.Store = must(azure.Open("az://"+name+"/"+folder, config))(t)
	f.target = f.Target(false)
	f.Rewrite(func(_ *http.Request, response *http.Response) {
		if date, err := http.ParseTime(response.Header.Get("Date")); err == nil {
			response.Header.Set("Date", date.Add(time.Duration(f.shift.Load())).Format(http.TimeFormat))
		}
	})
	t.Cleanup(f.Close)
	return f
}

// forBoth runs a test with the key, which signs commits that expire, and with a SAS token, which cannot.
func forBoth(t *testing.T, test func(*fixture)) {
	t.Parallel()
	for name, permissions := range map[string]string{"Key": withKey, "SAS": withSAS} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(newFixture(t, permissions))
		})
	}
}

// at calls do while the store's clock seems to be ahead by d.
func (f *fixture) at(d time.Duration, do func()) {
	f.shift.Store(int64(d))
	check(f.T, f.Probe(f.Context()))
	do()
	f.shift.Store(0)
}

// put writes a blob as another program would.
func (f *fixture) put(name string, data []byte, meta map[string]*string) error {
	_, err := f.blobs.NewBlockBlobClient(folder+name).Upload(f.Context(), streaming.NopCloser(bytes.NewReader(data)), &blockblob.UploadOptions{Metadata: meta})
	return err
}

// take deletes a blob as a consumer would.
func (f *fixture) take(name string) {
	f.Helper()
	must(f.blobs.NewBlobClient(folder+name).Delete(f.Context(), nil))(f.T)
}

func (f *fixture) stat(name string) *storage.Object {
	f.Helper()
	return must(f.Stat(f.Context(), name))(f.T)
}

func (f *fixture) read(name string) []byte {
	f.Helper()
	_, body, err := f.Open(f.Context(), name)
	check(f.T, err)
	defer body.Close()
	return must(io.ReadAll(body))(f.T)
}

// stage writes a file as an upload of one part.
func (f *fixture) stage(v storagetest.Version) (storage.Upload, []storage.Part) {
	f.Helper()
	upload := storage.Upload{Path: v.Name(), ID: must(f.target.CreateUpload(f.Context(), v.File))(f.T)}
	return upload, []storage.Part{{Number: 1, ETag: must(f.target.PutPart(f.Context(), upload, 1, storagetest.Content(v.Data)))(f.T)}}
}

// prepare does all that a worker does before its lease is confirmed.
func (f *fixture) prepare(v storagetest.Version, within time.Duration) (storage.Upload, storage.Commit) {
	f.Helper()
	upload, parts := f.stage(v)
	return upload, must(f.target.PrepareCommit(f.Context(), upload, parts, chunk.Checksum(v.Data), f.stat(v.Name()), within))(f.T)
}

func (f *fixture) publish(v storagetest.Version) {
	f.Helper()
	_, commit := f.prepare(v, time.Minute)
	if !must(commit(f.Context()))(f.T) {
		f.Fatal("the commit is not certain")
	}
}

// names lists all blobs of the container.
func (f *fixture) names() (names []string) {
	f.Helper()
	for _, item := range must(f.blobs.NewListBlobsFlatPager(nil).NextPage(f.Context()))(f.T).Segment.BlobItems {
		names = append(names, strings.TrimPrefix(*item.Name, folder))
	}
	return names
}

func TestContract(t *testing.T) {
	t.Parallel()
	needRealServices(t)
	storagetest.RunTarget(t, func(t *testing.T) storagetest.Site {
		f := newFixture(t, withKey)
		must(f.Setup(t.Context()))(t)
		check(t, f.Identify(t.Context(), ""))
		return storagetest.Site{
			Store:    f.Store,
			Write:    func(path string, data []byte) error { return f.put(path, data, nil) },
			Backdate: func(age time.Duration, begin func()) { f.at(-age, begin) },
			Remove: func() error {
				_, err := f.blobs.Delete(t.Context(), nil)
				return err
			},
		}
	})
}

func TestStagingContract(t *testing.T) {
	t.Parallel()
	needRealServices(t)
	for name, permissions := range map[string]string{"Key": withKey, "SAS": withSAS} {
		t.Run(name, func(t *testing.T) {
			storagetest.RunStaging(t, func(t *testing.T) storage.Staging { return newFixture(t, permissions).Staging("staging") })
		})
	}
}
