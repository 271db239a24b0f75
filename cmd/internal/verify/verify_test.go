package verify

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/minio/minio-go/v7/pkg/credentials"

	"chunkline/coordinator/api"
	"chunkline/source/chunk"
	"chunkline/storage"
	"chunkline/storage/s3"
)

// sent is a published generation, whose content is its id.
func sent(second int64, id string) api.Generation {
	return api.Generation{
		Path: "a", State: api.Published, ID: id, Created: time.Unix(second, 0), Size: new(int64(len(id))),
		CRC64: chunk.FormatCRC(chunk.Checksum([]byte(id))), SHA256: fmt.Sprintf("%x", sha256.Sum256([]byte(id))),
	}
}

// ledger lists a generation under as many paths as it is told to, and has one answer for File.
type ledger struct {
	listed api.Generation
	paths  int
	file   api.File
}

func (l ledger) File(context.Context, string) (api.File, error) { return l.file, nil }

func (l ledger) Files(_ context.Context, q api.Query) (page api.Page, _ error) {
	for i := range l.paths {
		if l.listed.Path = fmt.Sprintf("%04d", i); l.listed.Path <= q.After {
			continue
		}
		if len(page.Files) == q.Limit {
			page.Next = page.Files[q.Limit-1].Path
			break
		}
		page.Files = append(page.Files, l.listed)
	}
	return page, nil
}

// dest holds one generation at every path, and gives its readings in turn. An empty one breaks off.
type dest struct {
	holds             api.Generation
	readings          []string
	down              error
	opened, now, peak atomic.Int64
}

func (d *dest) Probe(context.Context) error { return d.down }

func (d *dest) Open(context.Context, string) (*storage.Object, io.ReadCloser, error) {
	for now, peak := d.now.Add(1), d.peak.Load(); now > peak && !d.peak.CompareAndSwap(peak, now); {
		peak = d.peak.Load()
	}
	time.Sleep(time.Second)
	d.now.Add(-1)
	body := iotest.ErrReader(errors.New("the link broke"))
	if reading := d.readings[min(int(d.opened.Add(1)), len(d.readings))-1]; reading != "" {
		body = strings.NewReader(reading)
	}
	return &storage.Object{Generation: new(generationOf(d.holds))}, io.NopCloser(body), nil
}

func verifyAll(t *testing.T, l ledger, d *dest) (results []Result, err error) {
	synctest.Test(t, func(t *testing.T) {
		err = Verifier{Ledger: l, Dest: d}.Prefix(t.Context(), "", 4, func(r Result) error {
			results = append(results, r)
			return nil
		})
	})
	return results, err
}

func TestVerdicts(t *testing.T) {
	old, one, two, ten := sent(0, "old"), sent(1, "one"), sent(2, "two"), sent(10, "ten")
	merging := two
	merging.State = api.Merging
	for _, c := range []struct {
		name          string
		newest, holds api.Generation
		readings      []string
		want          Outcome
		reason        string
	}{
		{"a byte flipped on the way", one, one, []string{"onf", "one"}, Intact, ""},
		{"a link that breaks twice", one, one, []string{"", "", "one"}, Intact, ""},
		{"a link that always breaks", one, one, []string{""}, Unreadable, "the link broke"},
		{"other bytes each time", one, one, []string{"a", "b", "c"}, Unreadable, "no two readings"},
		{"an older generation", one, old, []string{"old"}, Damaged, "older generation old"},
		{"written and not yet reported", merging, two, []string{"two"}, Replaced, "generation two"},
		{"replaced and damaged", two, two, []string{"twp"}, Damaged, two.CRC64},
		{"another pipeline's", one, two, []string{"two"}, Damaged, "does not know"},
		{"out of the history", ten, two, []string{"two", "ten"}, Intact, ""},
	} {
		file := api.File{Generation: c.newest, Published: &c.newest}
		results, err := verifyAll(t, ledger{one, 1, file}, &dest{holds: c.holds, readings: c.readings})
		if err != nil || len(results) != 1 || results[0].Outcome != c.want || !strings.Contains(results[0].Reason, c.reason) {
			t.Errorf("%s: got %+v, %v; want %s for %q", c.name, results, err, c.want, c.reason)
		}
	}
}

func TestEveryPageIsReadWithinTheLimit(t *testing.T) {
	g := sent(1, "one")
	d := &dest{holds: g, readings: []string{"one"}}
	results, err := verifyAll(t, ledger{listed: g, paths: 450}, d)
	paths := map[string]bool{}
	for _, r := range results {
		paths[r.Path] = true
	}
	if err != nil || len(results) != 450 || len(paths) != 450 || d.peak.Load() != 4 {
		t.Errorf("got %d results for %d paths, %d at once, and %v", len(results), len(paths), d.peak.Load(), err)
	}
}

func TestDestinationThatIsDownEndsTheRun(t *testing.T) {
	g := sent(1, "one")
	d := &dest{holds: g, readings: []string{""}, down: errors.New("refused")}
	results, err := verifyAll(t, ledger{listed: g, paths: 450}, d)
	if !errors.Is(err, d.down) || len(results) > 0 || d.opened.Load() > 5*int64(reads.Attempts) {
		t.Errorf("got %d results after %d readings, and %v", len(results), d.opened.Load(), err)
	}
}

func TestForbiddenObjectNamesThePermissions(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "<Error><Code>AccessDenied</Code></Error>", http.StatusForbidden)
	}))
	defer server.Close()
	forbidden, err := s3.Open("s3://files", s3.Config{Endpoint: server.URL, Credentials: credentials.NewStaticV4("key", "secret", "")})
	if err != nil {
		t.Fatal(err)
	}
	result, err := Verifier{Ledger: ledger{}, Dest: forbidden}.check(t.Context(), sent(1, "one"))
	if err != nil || result.Outcome != Unreadable || !strings.Contains(result.Reason, "kms:Decrypt") {
		t.Errorf("got %+v, %v", result, err)
	}
}
