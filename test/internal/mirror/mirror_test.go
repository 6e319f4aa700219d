package mirror

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/compare"
	"github.com/google/go-containerregistry/pkg/v1/random"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/validate"
	"golang.org/x/net/dns/dnsmessage"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestFilesAreServedFromEveryShelfAndNothingElseIs(t *testing.T) {
	dir := t.TempDir()
	must(t, Shelf(dir+"/a").AddFile("a.test/one", strings.NewReader("0123456789")))
	must(t, Shelf(dir+"/b").AddFile("b.test/two", strings.NewReader("two")))
	for _, c := range []struct {
		method, path, span string
		status             int
		body               string
	}{
		{"GET", "/a.test/one", "", 200, "0123456789"},
		{"GET", "/a.test/one", "bytes=7-", 206, "789"},
		{"GET", "/b.test/two", "", 200, "two"},
		{"GET", "/b.test", "", 404, "404 page not found\n"},
		{"GET", "/../files/b.test/two", "", 404, "404 page not found\n"},
		{"PUT", "/b.test/two", "", 405, "the lab's mirror is read-only\n"},
	} {
		request, got := httptest.NewRequest(c.method, c.path, nil), httptest.NewRecorder()
		request.Header.Set("Range", c.span)
		Mirror(dir).Files().ServeHTTP(got, request)
		if got.Code != c.status || got.Body.String() != c.body {
			t.Errorf("%v: got %d %q", c, got.Code, got.Body)
		}
	}
}

func TestARegistryClientPullsAShelvedImageThroughItsIndex(t *testing.T) {
	dir := t.TempDir()
	image, err := random.Image(1024, 2)
	must(t, err)
	must(t, Shelf(dir+"/a").AddImage("a.test/dns/dns:v1", image))
	server := httptest.NewServer(Mirror(dir).Registry())
	defer server.Close()
	repository, err := name.NewRepository(server.Listener.Addr().String() + "/a.test/dns/dns")
	must(t, err)

	index, err := remote.Index(repository.Tag("v1"))
	must(t, err)
	listed, err := index.IndexManifest()
	must(t, err)
	if len(listed.Manifests) != 1 || listed.Manifests[0].Platform.String() != "linux/amd64" {
		t.Fatalf("the index lists %v", listed.Manifests)
	}
	pulled, err := remote.Image(repository.Tag("v1"))
	must(t, err)
	must(t, validate.Image(pulled))
	if _, err := remote.Image(repository.Tag("v2")); err == nil || !strings.Contains(err.Error(), "MANIFEST_UNKNOWN") {
		t.Errorf("an absent tag gave %v", err)
	}

	got := httptest.NewRecorder()
	Mirror(dir).Registry().ServeHTTP(got, httptest.NewRequest(http.MethodPost, "/v2/a.test/dns/dns/blobs/uploads/", nil))
	if got.Code != http.StatusMethodNotAllowed {
		t.Errorf("a push gave %d", got.Code)
	}
}

func TestASecondPlatformIsServedOnlyFromTheFolderThatComesFirst(t *testing.T) {
	const reference = "a.test/dns:v1"
	native, further := t.TempDir(), t.TempDir()
	images := map[string]v1.Image{}
	for _, arch := range []string{"amd64", "arm64"} {
		image, err := random.Image(64, 1)
		must(t, err)
		images[arch] = image
	}
	must(t, Shelf(native+"/a").AddImage(reference, images["amd64"]))
	must(t, Shelf(further+"/a").AddPlatform(Mirror(native), reference, "arm64", images["arm64"]))
	for m, served := range map[Mirror]string{Mirror(native): "amd64", Mirror(further + ":" + native): "amd64 arm64"} {
		server := httptest.NewServer(m.Registry())
		defer server.Close()
		tag, err := name.NewTag(server.Listener.Addr().String() + "/" + reference)
		must(t, err)
		for arch, image := range images {
			pulled, err := remote.Image(tag, remote.WithPlatform(v1.Platform{OS: "linux", Architecture: arch}))
			if (err == nil) != strings.Contains(served, arch) {
				t.Fatalf("a mirror of %s gave %v for %s", served, err, arch)
			}
			if err == nil {
				must(t, compare.Images(pulled, image))
			}
		}
	}
}

func FuzzEveryDNSReplyDeniesItsQueryAndIsNotAnswered(f *testing.F) {
	query := dnsmessage.Message{Header: dnsmessage.Header{ID: 7}, Questions: []dnsmessage.Question{
		{Name: dnsmessage.MustNewName("a.test."), Type: dnsmessage.TypeA, Class: dnsmessage.ClassINET},
	}}
	seed, err := query.Pack()
	if _, ok := denial(seed); err != nil || !ok {
		f.Fatal("a plain query got no reply", err)
	}
	f.Add(seed)
	f.Add(seed[:5])
	f.Fuzz(func(t *testing.T, packet []byte) {
		packed, ok := denial(packet)
		if !ok {
			return
		}
		var reply dnsmessage.Message
		must(t, reply.Unpack(packed))
		if _, again := denial(packed); again || reply.RCode != dnsmessage.RCodeNameError || string(packed[:2]) != string(packet[:2]) {
			t.Errorf("got %v", reply)
		}
	})
}
