package system

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/minio/minio-go/v7"

	"chunkline/deploy/testing/rig"
	"chunkline/deploy/testing/services"
)

func TestDoctorOnAHealthyPipeline(t *testing.T) {
	p := start(t, rig.Config{Workers: 1})
	p.deliver(small("before"))
	p.quiet()
	hasRows(t, p.run(0, "doctor").Stdout, "STATUS CHECK OF FINDING$",
		"ok brokers", "ok link .* the round trip is", "ok permissions .* Read on group", "ok permissions .* Write on topic", "ok topic limit", "ok retention", "ok cleanup policy",
		"ok bucket", "ok versioning", "ok conditional writes", "ok signed PUT", "ok multipart", "ok staging",
		"ok clock the store", "ok clock http", "ok coordinator", "ok cluster", "ok pipeline")
	if keys, err := p.Keys(p.ctx, ""); err != nil || !slices.Equal(keys, []string{"before"}) {
		t.Errorf("the bucket holds %q (%v)", keys, err)
	}

	var report struct {
		OK       bool
		Findings []struct{ Check, Subject, Status, Detail, Mend string }
	}
	unused := p.Topic + "-unused"
	must(t, json.Unmarshal([]byte(p.run(1, "doctor", "--json", "--topic", unused, "--group", unused, "--dest", "s3://"+unused).Stdout), &report))
	var faults []string
	for _, f := range report.Findings {
		if f.Mend != "" && f.Detail != "" {
			faults = append(faults, f.Status+" "+f.Check)
		}
	}
	if mentions(t, strings.Join(faults, ","), "warn topic,", "fail bucket", "fail pipeline"); report.OK {
		t.Error("the report says that all is well")
	}
	topics, err := p.Admin.ListTopics(p.ctx)
	must(t, err)
	groups, err := p.Admin.ListGroups(p.ctx)
	must(t, err)
	if topics.Has(unused) || slices.Contains(groups.Groups(), unused) {
		t.Errorf("the doctor made a topic or a group: %q, %q", topics.Names(), groups.Groups())
	}
}

func TestDoctorLeavesNoVersions(t *testing.T) {
	if kind, _ := services.Selected(); kind != services.Real {
		t.Skip("the embedded store keeps no versions")
	}
	p := start(t, rig.Config{})
	must(t, p.Store.EnableVersioning(p.ctx, p.Bucket))
	doctor, err := p.Spawn("doctor", program, servers.S3.Env(), "doctor", "--dest", "s3://"+p.Bucket)
	must(t, err)
	must(t, doctor.Succeed(p.ctx))
	hasRows(t, doctor.Stdout(), "warn versioning", " to mend: add a lifecycle rule", "ok conditional writes", "ok multipart", "ok staging", "skipped brokers", "skipped cluster")
	for version := range p.Store.ListObjectsIter(p.ctx, p.Bucket, minio.ListObjectsOptions{Recursive: true, WithVersions: true}) {
		t.Errorf("left behind: %s %s %v", version.Key, version.VersionID, version.Err)
	}
}

func TestDoctorOnSeaweedFS(t *testing.T) {
	if kind, _ := services.Selected(); kind != services.Real {
		t.Skip("needs SeaweedFS")
	}
	t.Parallel()
	store, err := services.StartSeaweedFS(t.Context(), t.TempDir())
	must(t, err)
	t.Cleanup(store.Stop)
	p := launch(t, patience, brisk(rig.Config{Services: &services.Set{Kafka: servers.Kafka, S3: store}}))
	hasRows(t, p.run(0, "doctor").Stdout, "ok versioning", "ok conditional writes", "ok signed PUT", "ok multipart", "ok staging")
	if keys, err := p.Keys(p.ctx, ""); err != nil || len(keys) > 0 {
		t.Errorf("the bucket holds %q (%v)", keys, err)
	}
}

func TestWorkerWithAWrongBucketOrKeysSaysHowToFixThem(t *testing.T) {
	p := start(t, rig.Config{})
	for setting, want := range map[string]string{
		"CHUNKLINE_DEST=s3://no-such-bucket": "create the bucket",
		"AWS_ACCESS_KEY_ID=wrong":            "check AWS_ACCESS_KEY_ID",
		"AWS_SECRET_ACCESS_KEY=wrong":        "check AWS_SECRET_ACCESS_KEY",
	} {
		worker, err := p.Spawn("worker", program, append(servers.Env(), "CHUNKLINE_DEST=s3://"+p.Bucket, setting),
			"worker", "--topic", p.Topic, "--coordinators", p.Coordinators[0].URL, "--log-level", "error")
		must(t, err)
		result, err := worker.Result(p.ctx)
		must(t, err)
		if result.Status != 1 || strings.Count(result.Stderr, "\n") != 1 || !strings.Contains(result.Stderr, want) {
			t.Errorf("%s: want one line with %q, got %+v", setting, want, result)
		}
	}
}
