package system

import (
	"net/http"
	"strings"
	"testing"

	"github.com/minio/minio-go/v7"

	"chunkline/deploy/testing/faults"
	"chunkline/deploy/testing/rig"
)

func TestDraftIsNotBegunAgainForEachStagingError(t *testing.T) {
	p := start(t, rig.Config{Workers: 1, Directory: true, ProxyStore: true})
	f := rig.NewFile("a", random(3500), 1000)
	for index := range 3 {
		p.stage(f.Records(0, index))
	}
	segments, err := p.Staged(p.ctx)
	if len(segments) != 3 {
		t.Fatalf("staging holds %q (error: %v)", segments, err)
	}
	for _, key := range segments {
		must(t, p.Store.RemoveObject(p.ctx, p.Bucket, key, minio.RemoveObjectOptions{}))
	}
	refusals := 3 // as many as one round of tries
	p.disturb(faults.Refuse(http.StatusServiceUnavailable, "SlowDown"), func(r faults.Request) bool {
		if r.Op == faults.OpGet {
			refusals--
		}
		return r.Op == faults.OpGet && refusals >= 0
	})
	p.produce(f.Records(0, 3))
	p.arrives(f)
	if log := p.Workers()[0].Stderr(); strings.Count(log, "lost or damaged") != 1 || strings.Contains(log, "SlowDown") {
		t.Errorf("want one report of damage, and no merge given up for the refusals:\n%s", log)
	}
}
