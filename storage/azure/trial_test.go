package azure_test

import (
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"chunkline/deploy/testing/faults"
	"chunkline/storage"
	"chunkline/storage/azure"
	"chunkline/storage/storagetest"
)

var both = storage.Use{Publishes: true, Stages: true, Folder: ".chunkline"}

func TestTrialAndDoctorPassAndLeaveNothing(t *testing.T) {
	forBoth(t, func(f *fixture) {
		found := must(f.Try(f.Context(), both))(f.T)
		if unsigned := strings.Contains(found.P2.Sentence, "can sign no SAS"); found.Weaker() || unsigned != strings.HasSuffix(f.Name(), "SAS") {
			f.Errorf("it finds %+v", found)
		}
		for _, c := range slices.Concat(f.Check(f.Context(), both), f.Check(f.Context(), storage.Use{Stages: true})) {
			if c.Status != storage.OK && c.Skew == nil {
				f.Errorf("%+v", c)
			}
		}
		if names := f.names(); len(names) > 0 {
			f.Errorf("%q are left", names)
		}
	})
}

func TestStoreThatIgnoresASafeguardIsRefused(t *testing.T) {
	t.Parallel()
	for header, promise := range map[string]string{"X-Ms-Content-Crc64": "damaged file", "If-Match": "condition", "If-None-Match": "condition"} {
		f := newFixture(t, withKey)
		behind := must(url.Parse(f.account.Server))(t)
		stripping := httptest.NewServer(&httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(behind)
			r.Out.Header.Del(header)
		}})
		defer stripping.Close()
		account := must(f.account.Via(stripping.URL).WithSAS(f.Container, withSAS))(t)
		store := must(azure.Open(f.String(), azure.Config{Endpoint: account.Endpoint(), SAS: account.SAS}))(t)
		defer store.Close()
		if err := must(store.Try(t.Context(), both))(t).Refusal(); err == nil || !strings.Contains(err.Error(), promise) {
			t.Errorf("without %s the refusal is %v", header, err)
		}
	}
}

func TestSetupExplainsWhatIsWrong(t *testing.T) {
	t.Parallel()
	f := newFixture(t, withKey)
	right := azure.Config{Account: "chunkline", Endpoint: f.account.Endpoint(), Key: f.account.Key}
	wrongKey := right
	wrongKey.Key = "b3RoZXI="
	for _, c := range []struct {
		url    string
		config azure.Config
		says   string
	}{
		{"az://absent", right, "create the container"},
		{f.String(), wrongKey, "its key"},
		{f.String(), azure.Config{Endpoint: right.Endpoint, SAS: must(f.account.WithSAS(f.Container, "rw"))(t).SAS}, "rcwdl"},
	} {
		store := must(azure.Open(c.url, c.config))(t)
		defer store.Close()
		if permanent, err := store.Setup(t.Context()); !permanent || !strings.Contains(err.Error(), c.says) || strings.Contains(err.Error(), "sig=") {
			t.Errorf("got %v (permanent: %t), want advice with %q", err, permanent, c.says)
		}
	}
	for _, outage := range []faults.Action{faults.Cut(), faults.Refuse(http.StatusServiceUnavailable, "ServerBusy"), faults.Refuse(http.StatusNotFound, "")} {
		f.disturb(faults.OpList, outage)
		if permanent, err := f.Setup(t.Context()); permanent || err == nil {
			t.Errorf("an outage gives %v (permanent: %t)", err, permanent)
		}
	}

	reader := newFixture(t, "rl")
	if checks := reader.Check(t.Context(), both); checks[len(checks)-1].Status != storage.Fail {
		t.Errorf("a token that cannot write passes: %+v", checks)
	}
	if check(t, reader.Identify(t.Context(), "")); len(reader.ID()) != 26 {
		t.Errorf("a store that cannot hold its id has the id %q", reader.ID())
	}
}

func TestIdentify(t *testing.T) {
	forBoth(t, func(f *fixture) {
		check(f.T, f.Identify(f.Context(), ""))
		first := f.ID()
		if check(f.T, f.Identify(f.Context(), "")); f.ID() != first || string(f.read(".chunkline/id")) != first+"\n" {
			f.Errorf("the id was %q and is %q", first, f.ID())
		}
		remembered := strings.Repeat("a", 26)
		if check(f.T, f.Identify(f.Context(), remembered)); f.ID() != remembered || string(f.read(".chunkline/id")) != remembered+"\n" {
			f.Errorf("the id is %q, and not the ledger's", f.ID())
		}
	})
}

func TestSweep(t *testing.T) {
	t.Parallel()
	f := newFixture(t, withSAS)
	check(t, f.put(".chunkline/trial/left", nil, nil))
	f.stage(storagetest.NewVersion("growing", 1, 10))
	must(f.target.CreateUpload(t.Context(), storagetest.NewVersion("expired", 1, 10).File))(t)
	for _, step := range []struct {
		after time.Duration
		left  int
	}{{0, 3}, {time.Hour, 2}, {8 * 24 * time.Hour, 1}} {
		if f.at(step.after, func() { check(t, f.Sweep(t.Context())) }); len(f.names()) != step.left {
			t.Errorf("after %s %q are left, want %d", step.after, f.names(), step.left)
		}
	}
	if uploads := must(f.target.Uploads(t.Context(), ""))(t); len(uploads) != 1 || uploads[0].Path != "growing" {
		t.Errorf("the uploads are %v", uploads)
	}
}
