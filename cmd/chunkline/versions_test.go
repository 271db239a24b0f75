package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"chunkline/cmd/internal/versions"
	"chunkline/deploy/testing/services"
	"chunkline/storage"
	"chunkline/storage/dir"
	"chunkline/storage/s3"
	"chunkline/storage/storagetest"
)

const dump = "db/dump.sql"

// archive is a destination at which dump has had one generation a night, from the 1st of March on.
type archive struct {
	*testing.T
	dest  storage.Store
	flags []string
	out   string // a folder for outputs
	names []string
}

func newArchive(t *testing.T, dest storage.Store, flags ...string) *archive {
	a := &archive{T: t, dest: dest, flags: append(flags, "--dest", dest.String()), out: t.TempDir()}
	storagetest.Must(dest.Setup(t.Context()))(t)
	storagetest.Must(dest.Try(t.Context(), storage.Use{Publishes: true}))(t)
	a.publish(1, "first")
	for i, place := range []storage.Place{storage.Beside, storage.AsVersion, storage.ForAWhile} {
		a.keep(place)
		a.publish(i+2, []string{"second", "third", "fourth"}[i])
	}
	return a
}

func directoryArchive(t *testing.T) (_ *archive, root string) {
	root = t.TempDir()
	return newArchive(t, storagetest.Must(dir.Open("file://"+root))(t)), root
}

func (a *archive) stat() *storage.Object {
	return storagetest.Must(a.dest.Target(false).Stat(a.Context(), dump))(a.T)
}

func (a *archive) publish(day int, text string) {
	v := storagetest.NewVersion(dump, byte(day), 0)
	v.Created, v.Data = time.Date(2026, 3, day, 2, 0, 0, 123, time.Local), []byte(text)
	v.ModTime = v.Created
	draft := storagetest.Must(a.dest.Target(false).Begin(a.Context(), storage.Lease{Epoch: "e"}, v.Write(a.stat())))(a.T)
	defer draft.Close()
	storagetest.Check(a.T, draft.Append(a.Context(), storagetest.Content(v.Data)))
	storagetest.Check(a.T, draft.Publish(a.Context()))
}

func (a *archive) keep(place storage.Place) {
	a.names = append(a.names, storagetest.Must(a.dest.Target(false).Keep(a.Context(), storage.Lease{Epoch: "e"}, dump, a.stat(), place))(a.T))
}

func (a *archive) run(want int, args ...string) (stdout, stderr string) {
	a.Helper()
	status, stdout, stderr := invoke(a.T, slices.Concat([]string{"versions"}, args, a.flags)...)
	if status != want {
		a.Fatalf("%q ended with %d, want %d: %s", args, status, want, stderr)
	}
	return stdout, stderr
}

func (a *archive) list() []versions.Version {
	stdout, _ := a.run(exitDone, "list", dump, "--json")
	var history versions.History
	storagetest.Check(a.T, json.Unmarshal([]byte(stdout), &history))
	return history.Versions
}

func (a *archive) wantGot(want string, args ...string) (stderr string) {
	a.Helper()
	got, stderr := a.run(exitDone, append([]string{"get", dump, "-o", "-"}, args...)...)
	if got != want {
		a.Errorf("%q gives %q, want %q", args, got, want)
	}
	return stderr
}

func (a *archive) wantRefusal(words string, args ...string) {
	a.Helper()
	_, stderr := a.run(exitFailed, append([]string{"get", dump, "-o", filepath.Join(a.out, "restored")}, args...)...)
	if left := storagetest.Must(os.ReadDir(a.out))(a.T); !strings.Contains(stderr, words) || len(left) > 0 {
		a.Errorf("%q says %q and leaves %v, want %q and nothing", args, stderr, left, words)
	}
}

func (a *archive) wantEachNight(places ...versions.Where) {
	listed := a.list()
	if len(listed) != len(places) {
		a.Fatalf("the versions are %+v", listed)
	}
	table, _ := a.run(exitDone, "list", dump)
	for i, text := range []string{"first", "second", "third", "fourth"} {
		v, row := listed[i], strings.Fields(strings.Split(table, "\n")[i+1])
		if v.Where != places[i] || v.Origin != versions.Sent || v.Size != int64(len(text)) || v.Name != append(a.names, dump)[i] {
			a.Errorf("version %d is %+v", i, v)
		}
		for _, args := range [][]string{{"--at", v.Created.Local().Format(time.DateOnly)}, {"--at", row[1]}, {"--version-id", row[0]}, {"--version-id", v.Name}} {
			if stderr := a.wantGot(text, args...); stderr != "" {
				a.Errorf("%q says %q", args, stderr)
			}
		}
	}
	a.wantGot("first", "--at", "2026-03-02 01:59")
	a.wantRefusal("the oldest is from 2026-03-01", "--at", "2026-02-28")
	a.wantRefusal("has no version", "--version-id", "other")
	if _, stderr := a.run(exitFailed, "list", "db/dump"); !strings.Contains(stderr, "has no file") {
		a.Errorf("a path that never had a file gives %q", stderr)
	}
}

func TestVersionsInADirectory(t *testing.T) {
	a, root := directoryArchive(t)
	a.wantEachNight(versions.Beside, versions.Numbered, versions.Replaced, versions.Current)

	// An id outlasts the file's time at the path, and the versions outlast the file.
	id := a.list()[3].ID
	a.keep(storage.AsVersion)
	storagetest.Check(t, os.Remove(filepath.Join(root, dump)))
	a.flags = []string{"--dest", root}
	a.wantGot("fourth", "--version-id", id)
}

// asReader has MinIO issue credentials under the policy that the page gives for the command.
func asReader(t *testing.T, server *services.S3, page, bucket string) {
	_, policy, _ := strings.Cut(page, "**For `versions`**")
	policy = strings.NewReplacer("BUCKET", bucket, "PREFIX", "in", "json", "").Replace(strings.Split(policy, "```")[1])
	role, err := credentials.NewSTSAssumeRole(server.Endpoint, credentials.STSAssumeRoleOptions{AccessKey: server.AccessKey, SecretKey: server.SecretKey, Policy: policy})
	storagetest.Check(t, err)
	keys := storagetest.Must(role.GetWithContext(nil))(t)
	t.Setenv("AWS_ACCESS_KEY_ID", keys.AccessKeyID)
	t.Setenv("AWS_SECRET_ACCESS_KEY", keys.SecretAccessKey)
	t.Setenv("AWS_SESSION_TOKEN", keys.SessionToken)
}

// environment is read before TestMain clears it.
var environment = os.Environ()

func TestVersionsInABucket(t *testing.T) {
	for _, entry := range environment {
		if name, value, _ := strings.Cut(entry, "="); strings.HasPrefix(name, "CHUNKLINE_TEST_") {
			t.Setenv(name, value)
		}
	}
	// The embedded store has no versioning.
	start, modes := services.StartEmbeddedS3, []string{"plain"}
	if storagetest.Must(services.Selected())(t) == services.Real {
		start, modes = services.StartMinIO, []string{"plain", "versioned", "suspended"}
	}
	page := string(storagetest.Must(os.ReadFile("../../docs/reference/buckets.md"))(t))
	server := storagetest.Must(start(t.Context(), t.TempDir()))(t)
	t.Cleanup(server.Stop)
	t.Setenv("AWS_ACCESS_KEY_ID", server.AccessKey)
	t.Setenv("AWS_SECRET_ACCESS_KEY", server.SecretKey)
	raw := storagetest.Must(server.Client())(t)
	for _, bucket := range modes {
		t.Run(bucket, func(t *testing.T) {
			storagetest.Check(t, server.CreateBucket(t.Context(), bucket))
			if bucket != "plain" {
				storagetest.Check(t, raw.EnableVersioning(t.Context(), bucket))
			}
			if bucket == "suspended" {
				storagetest.Check(t, raw.SuspendVersioning(t.Context(), bucket))
			}
			dest := storagetest.Must(s3.Open("s3://"+bucket+"/in", s3.Config{Endpoint: server.Endpoint, Credentials: credentials.NewStaticV4(server.AccessKey, server.SecretKey, "")}))(t)
			a := newArchive(t, dest, "--s3-endpoint", server.Endpoint)
			if len(modes) > 1 {
				asReader(t, server, page, bucket)
			}
			if bucket != "versioned" {
				a.wantEachNight(versions.Beside, versions.Numbered, versions.Replaced, versions.Current)
				return
			}
			// The bucket has its own version of the file that is kept beside the path.
			if listed := a.list(); len(listed) != 5 || !listed[1].Created.Equal(listed[0].Created) {
				t.Fatalf("the versions are %+v", listed)
			}
			storagetest.Check(t, raw.RemoveObject(t.Context(), bucket, "in/"+a.names[0], minio.RemoveObjectOptions{}))
			a.names[0] = a.list()[0].Name
			a.wantEachNight(versions.Bucket, versions.Bucket, versions.Bucket, versions.Current)
			if copies := storagetest.Must(dest.Versions(t.Context(), ""))(t); len(copies) > 0 {
				t.Errorf("%+v were copied", copies)
			}
		})
	}
}

func TestVersionThatIsDamagedIsNotWritten(t *testing.T) {
	a, root := directoryArchive(t)
	damage := func(name, text string, keepTime bool) {
		file := filepath.Join(root, name)
		before := storagetest.Must(os.Stat(file))(t)
		if writeFile(t, file, text); keepTime {
			storagetest.Check(t, os.Chtimes(file, time.Time{}, before.ModTime()))
		}
	}
	damage(a.names[0], "FIRST", true)
	a.wantRefusal("is damaged", "--at", "2026-03-01")
	damage(a.names[1], "SECOND", false)
	a.wantRefusal("changed since it was kept", "--version-id", a.names[1])
	damage(a.names[2], "th", true)
	a.wantRefusal("changed since it was kept", "--at", "2026-03-03")
	damage(dump, "FOURTH", true)
	a.wantRefusal("is damaged", "--at", "now")
}

func TestVersionsThatOthersWrote(t *testing.T) {
	a, root := directoryArchive(t)
	file := filepath.Join(root, dump)
	writeFile(t, file, "edited")
	a.wantRefusal("--version-id "+a.list()[3].ID, "--at", "now")
	a.keep(storage.ForAWhile)
	storagetest.Check(t, os.Remove(file))
	writeFile(t, file, "mine")
	storagetest.Check(t, os.Chtimes(file, time.Time{}, time.Unix(1, 0)))
	listed := a.list()
	if listed[3].Origin != versions.Edited || listed[4].Origin != versions.Foreign {
		t.Errorf("the versions are %+v", listed)
	}
	for text, args := range map[string][]string{"edited": {"--version-id", listed[3].ID}, "mine": {"--at", "now"}} {
		if stderr := a.wantGot(text, args...); !strings.Contains(stderr, "no checksum") {
			t.Errorf("%q says %q", args, stderr)
		}
	}
	a.wantGot("second", "--at", "2026-03-02")
}

func TestGetOverwritesOnlyWhenAsked(t *testing.T) {
	a, _ := directoryArchive(t)
	file := filepath.Join(a.out, "restored")
	wantFile := func(want string) {
		t.Helper()
		if got, all := storagetest.Must(os.ReadFile(file))(t), storagetest.Must(os.ReadDir(a.out))(t); string(got) != want || len(all) != 1 {
			t.Errorf("the output has %q, among %v; want only %q", got, all, want)
		}
	}
	stdout, _ := a.run(exitDone, "get", dump, "--at", "2026-03-01", "-o", file, "--json")
	var got versions.Got
	if err := json.Unmarshal([]byte(stdout), &got); err != nil || !got.Checked || got.Version.Name != a.names[0] || got.Output != file {
		t.Errorf("it prints %s", stdout)
	}
	a.run(exitFailed, "get", dump, "--at", "now", "-o", file)
	a.run(exitFailed, "get", dump, "--at", "now", "-o", a.out, "--overwrite")
	wantFile("first")
	a.run(exitDone, "get", dump, "--at", "now", "-o", file, "--overwrite")
	wantFile("fourth")
	for _, args := range [][]string{
		{dump, "-o", "-"}, {dump, "-o", "-", "--at", "now", "--version-id", "x"}, {dump, "-o", "-", "--at", "soon"},
		{dump, "--at", "now"}, {dump, "-o", "-", "--at", "now", "--json"}, {"../" + dump, "-o", "-", "--at", "now"},
	} {
		a.run(exitUsage, append([]string{"get"}, args...)...)
	}
}
