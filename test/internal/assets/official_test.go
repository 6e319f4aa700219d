package assets

import (
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/v1/random"

	"github.com/installer/installer/test/internal/mirror"
)

// internet stands in for every official place, with a server on loopback that serves one shelf.
type internet struct {
	mirror.Shelf
	server *httptest.Server
}

func newInternet(t *testing.T) internet {
	dir := t.TempDir()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if rest, ok := strings.CutPrefix(r.URL.Path, "/v2/"); ok {
			if rest != "" {
				r.URL.Path = "/v2/" + r.Host + "/" + rest
			}
			mirror.Mirror(dir).Registry().ServeHTTP(w, r)
			return
		}
		r.URL.Path = "/" + r.Host + r.URL.Path
		mirror.Mirror(dir).Files().ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	return internet{mirror.Shelf(dir + "/all"), server}
}

func (i internet) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Host, r.URL.Host, r.URL.Scheme = r.URL.Host, i.server.Listener.Addr().String(), "http"
	return i.server.Client().Transport.RoundTrip(r)
}

func (i internet) publish(t *testing.T, r release, content string) {
	local := t.TempDir() + "/file"
	must(t, os.WriteFile(local, []byte(content), 0o644))
	must(t, r.publish(i.Shelf, local))
}

func (i internet) cache(t *testing.T) *Cache {
	official, err := ChooseSource(t.Context(), "official", i)
	must(t, err)
	return &Cache{Dir: t.TempDir(), Log: io.Discard, Official: official}
}

func TestTheSourceIsOfficialWhereItAnswersUnlessForced(t *testing.T) {
	online, offline := newInternet(t), newInternet(t)
	online.publish(t, kubernetesRelease(DefaultKubernetes, "kubeadm"), "")
	for _, c := range []struct {
		setting  string
		net      internet
		official bool
	}{{"", online, true}, {"", offline, false}, {"build", online, false}, {"official", offline, true}} {
		choose, err := ChooseSource(t.Context(), c.setting, c.net)
		must(t, err)
		if got := choose() != nil; got != c.official {
			t.Errorf("%q, online %t: official is %t", c.setting, c.net == online, got)
		}
	}
	if _, err := ChooseSource(t.Context(), "internet", online); err == nil {
		t.Error("an unknown setting was accepted")
	}
}

func TestADownloadIsKeptOnlyIfItsChecksumMatches(t *testing.T) {
	for _, r := range []release{kubernetesRelease(DefaultKubernetes, "kubelet"), containerdRelease(containerdVersion), runcRelease(runcVersion), cniRelease()} {
		net := newInternet(t)
		c := net.cache(t)
		net.publish(t, r, "genuine")
		must(t, net.AddFile(r.file, strings.NewReader("damaged")))
		if err := c.shelveRelease(t.Context(), "a", r, nil); err == nil || exists(c.shelf("a").File(r.file)) {
			t.Errorf("%s: a damaged download was kept: %v", r.file, err)
		}
		net.publish(t, r, "genuine")
		must(t, c.shelveRelease(t.Context(), "a", r, nil))
		if got, _ := os.ReadFile(c.shelf("a").File(r.file)); string(got) != "genuine" || !exists(c.shelf("a").File(r.checksum)) {
			t.Errorf("%s: got %q, or no checksum file", r.file, got)
		}
	}
}

func TestAnOfficialImageIsShelvedWithItsDigest(t *testing.T) {
	const reference = "registry.k8s.io/coredns/coredns:v1.12.1"
	net := newInternet(t)
	image, err := random.Image(512, 2)
	must(t, err)
	must(t, net.AddImage(reference, image))
	c := net.cache(t)
	must(t, c.kubeadmImage(t.Context(), DefaultKubernetes, reference))
	digest, err := image.Digest()
	must(t, err)
	blobs, err := filepath.Glob(c.Mirror() + "/*/blobs/*")
	must(t, err)
	// Two layers, the configuration, the manifest and the index.
	if len(blobs) != 5 || !strings.Contains(strings.Join(blobs, " "), digest.Hex) {
		t.Errorf("shelved %v, want %s among five", blobs, digest)
	}
}
