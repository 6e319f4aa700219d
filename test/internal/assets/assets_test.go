package assets

import (
	"bytes"
	"errors"
	"io"
	"os"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestAnUnfinishedAssetIsMadeAgainFromNothing(t *testing.T) {
	c := &Cache{Dir: t.TempDir(), Log: io.Discard}
	_, err := c.ensure(t.Context(), "a", func(out, _ string) error {
		return errors.Join(os.WriteFile(out+"/half", nil, 0o644), errors.New("broken"))
	})
	if err == nil || exists(c.path("a")) {
		t.Fatalf("a failed build counts as done: %v", err)
	}
	must(t, os.MkdirAll(c.path("work/a/out/half"), 0o755)) // As a killed build leaves it.
	dir, err := c.ensure(t.Context(), "a", func(out, _ string) error { return os.WriteFile(out+"/whole", nil, 0o644) })
	must(t, err)
	if exists(dir+"/half") || !exists(dir+"/whole") {
		t.Error("the asset is not the second build's alone")
	}
}

func TestAnAssetIsMadeOnceAndHoldsUpNoOther(t *testing.T) {
	c := &Cache{Dir: t.TempDir(), Log: io.Discard}
	var builds atomic.Int32
	var group errgroup.Group
	for range 4 {
		group.Go(func() error {
			_, err := c.ensure(t.Context(), "a", func(_, _ string) error {
				builds.Add(1)
				_, err := c.ensure(t.Context(), "b", func(_, _ string) error { return nil })
				return err
			})
			return err
		})
	}
	must(t, group.Wait())
	if builds.Load() != 1 {
		t.Errorf("made %d times", builds.Load())
	}
}

func TestVersionsAreReadWithOrWithoutTheirV(t *testing.T) {
	for text, want := range map[string]Version{
		"1.34.3": "v1.34.3", "v1.37.0": "v1.37.0", "1.34": "", "": "", "v1.34.03": "", "1.34.3/..": "", "1.34.3\n": "",
	} {
		if got, err := ParseVersion(text); got != want || (err == nil) != (want != "") {
			t.Errorf("%q: got %q, %v", text, got, err)
		}
	}
}

func TestEtcdFallsBackToTheNearestPatchOfItsMinor(t *testing.T) {
	got := nearestPatches("v3.6.6", []string{etcdServer, "v3.5.6", "v3.6.0", "v3.6.4", "v3.6.5", "v3.6.6", "v3.6.7-rc.0", "v3.6.8", "v3.7.6"})
	if want := []string{"v3.6.5", "v3.6.8", "v3.6.4", "v3.6.0"}; !slices.Equal(got, want) {
		t.Errorf("got %v", got)
	}
}

func TestATreeGivesTheSameLayerWheneverItWasMade(t *testing.T) {
	var layers [2][]byte
	for i := range layers {
		tree, file := t.TempDir(), t.TempDir()+"/layer"
		must(t, os.WriteFile(tree+"/program", []byte("text"), 0o755))
		must(t, os.Chtimes(tree+"/program", time.Time{}, time.Unix(int64(i)*1000, 0)))
		must(t, archive(file, tree, "", nil))
		var err error
		layers[i], err = os.ReadFile(file)
		must(t, err)
	}
	if !bytes.Equal(layers[0], layers[1]) {
		t.Error("the layers differ")
	}
}

func TestOnlyAReleasesOwnLastCandidateStandsInForIt(t *testing.T) {
	listed := []string{kubernetesModule, "v1.37.0-rc.1", "v1.37.0", "v1.38.0-beta.0", "v1.38.0-rc.0", "v1.38.0-rc.1", "v1.39.0-alpha.1"}
	for v, want := range map[Version]string{"v1.38.0": "v1.38.0-rc.1", "v1.38.1": "", "v1.39.0": ""} {
		if got := lastCandidate(v, listed); got != want {
			t.Errorf("%s is built from %q, want %q", v, got, want)
		}
	}
}
