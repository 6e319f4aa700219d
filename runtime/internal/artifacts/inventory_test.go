package artifacts

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"
)

// age makes all in the cache look last used so long ago.
func age(t *testing.T, dir string, by time.Duration) {
	for _, file := range append(must(filepath.Glob(dir+"/v1/[np]*/*")), dir+"/v1/partial") {
		check(t, os.Chtimes(file, time.Time{}, time.Now().Add(-by)))
	}
}

func namesIn(dir string, since time.Time) (names string) {
	entries, _ := must(TakeInventory(dir)).Unused(since)
	for _, e := range entries {
		names += fmt.Sprintf("%s %s %s;", e.Kind, e.Name, e.Arch)
	}
	return names
}

func TestPruningKeepsAllThatARecentlyUsedImageNeeds(t *testing.T) {
	s, shared, week := registrySite(t), newLayer(), 7*24*time.Hour
	s.push(t, "registry.k8s.io/pause:old", newImage(AMD64, shared))
	s.push(t, "registry.k8s.io/pause:new", newImage(AMD64, shared))
	must(s.run().HostImage(t.Context(), "registry.k8s.io/pause:old", AMD64))
	must(s.run().HostImage(t.Context(), "registry.k8s.io/pause:new", AMD64))
	dir := s.opts.CacheDir
	check(t, os.WriteFile(dir+"/v1/partial/new-1", []byte("half"), 0o600))
	check(t, os.WriteFile(dir+"/v1/blobs/notes.txt", []byte("somebody's"), 0o600))
	if got := namesIn(dir, time.Now().Add(-week)); got != "" {
		t.Errorf("a download that may be under way would go: %s", got)
	}
	age(t, dir, 2*week)
	must(s.run().Image(t.Context(), "registry.k8s.io/pause:new", AMD64))

	since := time.Now().Add(-week)
	if got := namesIn(dir, since); got != "image registry.k8s.io/pause:old amd64;leftovers unfinished or replaced downloads ;" {
		t.Errorf("unused: %s", got)
	}
	check(t, must(TakeInventory(dir)).Remove(since))
	// Its manifest in both forms, its config, and two layers in both forms, beside the stranger's file.
	const left = 2 + 1 + 2*2 + 1
	before := len(must(os.ReadDir(dir + "/v1/blobs")))
	s.set(nil)
	store := s.run()
	unpack(t, store, must(store.HostImage(t.Context(), "registry.k8s.io/pause:new", AMD64)))
	if after := len(must(os.ReadDir(dir + "/v1/blobs"))); s.count("") > 0 || before != left || after != left {
		t.Errorf("%d blobs were left, then %d, after asking for %q", before, after, s.requests)
	}
	check(t, must(TakeInventory(dir)).Remove(time.Now().Add(week)))
	if rest := must(filepath.Glob(dir + "/v1/[bnp]*/*")); len(rest) != 1 {
		t.Errorf("left: %v", rest)
	}
}

func TestAProgramIsOneEntryWithAllThatWasMadeFromIt(t *testing.T) {
	s, release := fileSite(t), must(ReleaseOf(34, 3))
	for _, p := range []Package{Kubelet, Containerd, CNI} {
		_, _, err := s.run().ZstdPackage(t.Context(), release, p, AMD64)
		check(t, err)
		must(s.run().PackageDigest(t.Context(), release, p, AMD64))
	}
	want := "program cni v" + CNIVersion + " amd64;program containerd v" + ContainerdVersion + " amd64;program kubelet v1.34.3 amd64;"
	if got := namesIn(s.opts.CacheDir, time.Now().Add(time.Hour)); got != want {
		t.Errorf("got %s", got)
	}
}
