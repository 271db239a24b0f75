package system

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"chunkline/deploy/testing/rig"
	"chunkline/source/chunk"
)

var mirrorSeeds = flag.Int("mirror-seeds", 1, "how many sequences of changes TestRandomChangesEndEqualAtASiteThatMissesSome tries")

// mirror runs `send --mirror` on a directory, under the prefix app.
func (p *pipeline) mirror(status int, dir string, flags ...string) rig.Result {
	p.t.Helper()
	return p.run(status, "send", rig.Override([]string{"--mirror", "--prefix", "app", "--state-dir", filepath.Join(p.Dir, "mirror.state"), dir}, flags)...)
}

func listTree(t *testing.T, dir string) rig.Listing {
	t.Helper()
	listing, err := rig.ListTree(dir)
	must(t, err)
	return listing
}

// equalTrees checks a copy both by itself and, where that is installed, with rsync.
func equalTrees(t *testing.T, source, copy string) {
	t.Helper()
	must(t, listTree(t, source).Compare(copy))
	if _, err := exec.LookPath("rsync"); err != nil {
		return
	}
	if out, err := exec.CommandContext(t.Context(), "rsync", "-rlptcn", "--delete", "--itemize-changes", "--omit-dir-times", source+"/", copy).CombinedOutput(); err != nil || len(out) > 0 {
		t.Fatalf("rsync finds differences (%v):\n%s", err, out)
	}
}

func (p *pipeline) awaitEqual(source, copy string) {
	p.t.Helper()
	want := listTree(p.t, source)
	p.await(copy+" to be equal", func() error { return want.Compare(copy) })
}

// newRelease makes a tree with one of everything.
func (p *pipeline) newRelease() string {
	dir := filepath.Join(p.Dir, "release")
	for i := range 12 {
		writeFile(p.t, dir, fmt.Sprintf("lib/%d.so", i), random(600<<(i/2*2)))
	}
	p.output(`cd release; mkdir -p bin etc empty/deeper plugin sealed; echo 'echo one' >bin/start; chmod 755 bin/start
echo old >etc/old.conf; echo secret >.env; chmod 600 .env; echo data >config; echo code >plugin/main; : >nothing.tmp
echo fixed >sealed/file; chmod 555 sealed; chmod 700 empty; ln -s lib lib64; ln -s ../lib/1.so bin/one; ln -s nowhere dangling`)
	p.t.Cleanup(func() { _ = exec.Command("chmod", "-R", "u+w", p.Dir).Run() }) // removing the folder says what is left
	return dir
}

func TestMirrorFollowsEveryKindOfChange(t *testing.T) {
	p, sites := outposts(t, "site")
	site, dir := sites[0], p.newRelease()
	copy := filepath.Join(site.dir, "app")
	mentions(t, p.mirror(0, dir).Stdout, "sent app/.env", "applied the manifest of app")
	equalTrees(t, dir, copy)

	writeFile(t, copy, "etc/local.conf", []byte("the site's own"))
	p.output(`cd release; mv lib libraries; rm lib64 etc/old.conf config dangling; rm -r plugin empty/deeper
ln -s libraries lib64; mkdir config; echo a >config/a; echo now a file >plugin; mkdir dangling; chmod 700 bin/start
chmod u+w sealed; echo more >sealed/other; chmod 555 sealed`)
	mentions(t, p.mirror(0, dir, "--dry-run").Stdout, "would delete app/etc/old.conf", "would send app/config/a", "would send app/lib64")
	if size := p.bytesProduced(func() { p.mirror(0, dir) }); size > 30_000 {
		t.Errorf("renaming 1.6 MB and a few small changes took %d bytes", size)
	}
	must(t, os.Remove(filepath.Join(copy, "etc/local.conf"))) // so it was left alone
	equalTrees(t, dir, copy)
	if got := p.run(0, "versions", "get", "--dest", site.dir, "app/etc/old.conf", "--at", "now", "-o", "-").Stdout; got != "old\n" {
		t.Errorf("the deleted file came back as %q", got)
	}

	if out := p.mirror(0, dir).Stdout; strings.Contains(out, "sent ") {
		t.Errorf("an unchanged tree was sent:\n%s", out)
	}
	if paths := site.awaitRuns(2); paths[1] != chunk.ManifestPath("app") {
		t.Errorf("the executor ran for %q", paths)
	}

	// Each name is taken again in the release that renames its file.
	for i := range 4 {
		writeFile(t, dir, fmt.Sprintf("current/%d.so", 6+i), random(50_000))
	}
	p.mirror(0, dir)
	p.output("cd release; mv current swapped; mv libraries current; mv swapped libraries")
	if size := p.bytesProduced(func() { p.mirror(0, dir) }); size > 40_000 {
		t.Errorf("swapping two folders took %d bytes", size)
	}
	equalTrees(t, dir, copy)
}

func TestMirrorThatWouldDeleteTooMuchDeletesNothing(t *testing.T) {
	p, sites := outposts(t, "site")
	dir, copy := p.newRelease(), filepath.Join(sites[0].dir, "app")
	p.mirror(0, dir)

	unmounted := t.TempDir()
	mentions(t, p.mirror(1, unmounted, "--dry-run").Stderr, "which is everything")
	for range 2 {
		mentions(t, p.mirror(1, unmounted).Stderr, "which is everything", "--max-delete")
	}
	mentions(t, p.mirror(1, unmounted, "--state-dir", t.TempDir()).Stderr, "which is everything")
	p.awaitOutput(sites[0].process, 1, "which is everything")
	equalTrees(t, dir, copy)

	if size := p.bytesProduced(func() { p.mirror(0, dir) }); size > 40_000 {
		t.Errorf("the disk's return took %d bytes", size)
	}
	p.output("rm -r release/lib")
	mentions(t, p.mirror(1, dir).Stderr, "12 of 22 files, which is more than half")
	mentions(t, p.mirror(1, dir, "--max-delete", "11").Stderr, "more than --max-delete 11 allows")
	p.mirror(0, dir, "--max-delete", "55%")
	equalTrees(t, dir, copy)
	if out := p.mirror(0, dir).Stdout; strings.Contains(out, "sent ") {
		t.Errorf("leaving the flag out again has caused a release:\n%s", out)
	}
}

func TestMirrorHealsLongAfterRetention(t *testing.T) {
	p, sites := outposts(t, "site")
	site, dir := sites[0], p.newRelease()
	copy := filepath.Join(site.dir, "app")
	p.mirror(0, dir)
	p.expireAll()
	const damage = `cd site/app; rm -r lib/11.so empty plugin; echo edited >>config; chmod 666 .env; touch bin/start; ln -sfn etc lib64`
	p.output(damage)
	mentions(t, p.mirror(0, dir).Stdout, "sent app/config again to "+site.group)
	equalTrees(t, dir, copy)
	mentions(t, p.run(0, "versions", "list", "--dest", site.dir, "app/config").Stdout, "edited")

	// A site that wants no older files is given the tree all the same.
	newcomer := p.receiveAs("z-newcomer", "--from", "now")
	ids := p.awaitRoster(site.group+" running", p.Group+"-z-newcomer running")
	p.mirror(0, dir)
	equalTrees(t, dir, filepath.Join(p.Dir, "z-newcomer/app"))
	must(t, newcomer.Stop(stopLimit))
	p.awaitRoster(site.group+" running", p.Group+"-z-newcomer stopped")
	p.run(0, "sites", "forget", ids[1].ID)

	// A watcher has a journal of its own, and serves a site that finds the damage as it starts, and one that is new.
	watcher, _ := p.watchAndListen(dir, "--mirror", "--prefix", "app")
	p.awaitOutput(watcher, 1, "applied the manifest of app")
	site.stop()
	p.output(damage + "; rm -r ../.chunkline/mirrors")
	p.expireAll()
	site.start()
	late := p.outpost("the-late")
	p.awaitEqual(dir, copy)
	p.awaitEqual(dir, filepath.Join(late.dir, "app"))

	p.output("cd release; rm config; mv etc config")
	p.awaitEqual(dir, copy)
	p.await("both sites to show the manifest", func() error {
		result, err := p.Run(p.ctx, "sites")
		if err == nil && strings.Count(strings.Join(strings.Fields(result.Stdout), " "), "applied 0 files") != 2 {
			return fmt.Errorf("got %s", result.Stdout)
		}
		return err
	})
}

func TestSendersTakeTurnsOnOneMirror(t *testing.T) {
	p, sites := outposts(t, "site")
	dir, other, copy := p.newRelease(), t.TempDir(), filepath.Join(sites[0].dir, "app")
	p.output("cp -a release/. " + other + "; echo other >" + other + "/config")
	takeOver := func() { p.mirror(0, other, "--state-dir", filepath.Join(p.Dir, "other.state")) }
	p.mirror(0, dir)
	takeOver()
	if out := p.mirror(0, dir).Stdout; strings.Contains(out, " again to ") {
		t.Errorf("generations that the other sender has replaced were sent again:\n%s", out)
	}
	equalTrees(t, dir, copy)

	// A watcher takes the mirror back too, though its tree never comes to rest.
	logFile, err := os.Create(filepath.Join(dir, "log"))
	must(t, err)
	defer logFile.Close()
	flags := []string{"--mirror", "--prefix", "app", "--min-age", "1h", "--max-wait", "500ms"}
	for round := range 2 {
		watcher, _ := p.watchAndListen(dir, flags...)
		p.await(fmt.Sprint("the watcher's tree in round ", round), func() error {
			_, err := logFile.WriteString("more\n")
			if config, _ := os.ReadFile(filepath.Join(copy, "config")); err == nil && string(config) != "data\n" {
				return fmt.Errorf("config has %q", config)
			}
			return err
		})
		p.awaitOutput(watcher, 1, "applied the manifest of app")
		if must(t, watcher.Stop(stopLimit)); round == 0 {
			takeOver()
		}
	}
}

func TestMirrorLeavesWhatIsInItsWayAndSaysSo(t *testing.T) {
	p, sites := outposts(t, "site")
	dir, copy := p.newRelease(), filepath.Join(sites[0].dir, "app")
	p.output("ln -s /usr/bin/python3 release/bin/python; ln -s python release/bin/python3; ln -s ../../up release/bin/up; mkfifo release/pipe")
	mentions(t, p.mirror(0, dir).Stderr, "3 links are absolute or lead out", "no file, directory or link")
	p.output("test ! -L site/app/bin/python -a ! -L site/app/bin/python3 -a ! -L site/app/bin/up")

	writeFile(t, copy, "plugin/cache", []byte("the site's own"))
	p.output("cd release; rm -r plugin pipe; echo now a file >plugin; echo new >new")
	mentions(t, p.mirror(1, dir).Stderr, `the directory \"app/plugin\" is in the way`)
	p.awaitFile(copy, "new", []byte("new\n"))

	must(t, os.Remove(filepath.Join(copy, "plugin/cache")))
	sites[0].stop()
	p.receiveAs("site", "--outside-links")
	p.awaitRoster(sites[0].group + " running")
	p.mirror(0, dir, "--exclude", "etc/")
	equalTrees(t, dir, copy)
}

func TestRandomChangesEndEqualAtASiteThatMissesSome(t *testing.T) {
	t.Parallel()
	for seed := range uint64(*mirrorSeeds) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			p, sites := outposts(t, "away", "near")
			away, near, dir, random := sites[0], sites[1], t.TempDir(), rand.New(rand.NewPCG(seed, 1))
			send := func() { p.mirror(0, dir, "--max-delete", "100%") }
			for round := range 8 {
				for range 5 + random.IntN(25) {
					must(t, rig.ChangeTree(dir, random))
				}
				switch round % 4 {
				case 1:
					away.stop()
					p.awaitRoster(away.group+" stopped", near.group+" running")
				case 3:
					if round == 3 { // the second time, it reads all that it has missed
						p.expireAll()
					}
					away.start()
					p.awaitRoster(away.group+" running", near.group+" running")
				}
				send()
				if equalTrees(t, dir, filepath.Join(near.dir, "app")); round%4 == 3 {
					equalTrees(t, dir, filepath.Join(away.dir, "app"))
				}
			}
		})
	}
}

func TestExamplesOfDistributingARelease(t *testing.T) {
	p := start(t, rig.Config{Directory: true})
	snapshots := filepath.Join(p.Dir, "releases")
	x := p.examplesOf("guide/mirrors.md", "kafka:9092", strings.Join(servers.Kafka.Brokers, ","), "/srv/incoming", p.Directory, "/srv/releases", snapshots)
	dir, current := p.newRelease(), filepath.Join(snapshots, "app/current")
	x.shell(asReceiver + x.take("chunkline receive"))
	send, run := x.take("chunkline send --brokers"), x.take("cd -P")
	p.output(send)
	first, err := filepath.EvalSymlinks(current)
	must(t, err)
	before := listTree(t, dir)

	p.output("cd release; rm etc/old.conf; echo 'echo two' >bin/start")
	mentions(t, p.output(x.take("--dry-run")), "would delete app/etc/old.conf", "would send app/bin/start")
	p.output(send)
	mentions(t, p.output(run), "two")
	equalTrees(t, dir, current+"/")
	must(t, before.Compare(first))
	mentions(t, p.output(x.take("versions get")+"cat old.conf"), "old")
	list := x.take("chunkline sites")
	p.await("the roster", func() error {
		if out := p.output(strings.TrimSpace(list) + " || true"); !strings.Contains(out, "applied") {
			return fmt.Errorf("got %s", out)
		}
		return nil
	})

	// An edit in place reaches the snapshot through its hard link, so healing makes that again.
	p.output("echo 'echo three' >>" + filepath.Join(p.Directory, "app/bin/start"))
	p.output(send)
	equalTrees(t, dir, current+"/")
	for i := range 4 {
		p.output(fmt.Sprintf("echo %d >release/version; %s", i, send))
	}
	if trees, err := filepath.Glob(filepath.Join(snapshots, "app/2*")); err != nil || len(trees) != 5 {
		t.Errorf("the snapshots are %q (%v), want five", trees, err)
	}
}
