package artifacts

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/installer/installer/runtime/internal/checksum"
)

const kubeletPath = "/release/v1.34.3/bin/linux/amd64/kubelet"

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, words ...string) {
	t.Helper()
	for _, w := range words {
		if err == nil || !strings.Contains(err.Error(), w) || strings.Contains(err.Error(), "s3cret") {
			t.Fatalf("want an error with %q and no password, got: %v", w, err)
		}
	}
}

// loopbackOnly keeps a mistake in a test from reaching the official servers.
type loopbackOnly struct{ http.RoundTripper }

func (l loopbackOnly) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.URL.Hostname() != "127.0.0.1" {
		return nil, errors.New("tests dial only loopback")
	}
	return l.RoundTripper.RoundTrip(req)
}

type handler = func(http.ResponseWriter, *http.Request)

// site is a mirror with a cache beside it.
type site struct {
	*httptest.Server
	opts  Options
	clock fakeClock

	mu       sync.Mutex
	requests []string
	// meddle may answer in the mirror's place.
	meddle func(w http.ResponseWriter, r *http.Request, serve handler)
}

func newSite(t *testing.T, serve handler) *site {
	t.Setenv("DOCKER_CONFIG", t.TempDir())
	t.Setenv("HOME", t.TempDir())
	s := &site{}
	s.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.mu.Lock()
		s.requests = append(s.requests, strings.TrimSpace(r.URL.Path+" "+r.Header.Get("Range")))
		meddle := s.meddle
		s.mu.Unlock()
		if meddle != nil {
			meddle(w, r, serve)
		} else {
			serve(w, r)
		}
	}))
	t.Cleanup(s.Close)
	s.opts = Options{CacheDir: t.TempDir(), Mirrors: map[string]string{}}
	for _, host := range []string{"dl.k8s.io", "github.com", "registry.k8s.io", "docker.io"} {
		s.opts.Mirrors[host] = s.URL + "/" + host + "/"
	}
	return s
}

// run stands for a new process.
func (s *site) run() *Store {
	store := NewStore(s.opts)
	store.transport, store.clock = loopbackOnly{store.transport}, &s.clock
	return store
}

func (s *site) set(meddle func(http.ResponseWriter, *http.Request, handler)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.meddle, s.requests = meddle, nil
}

func (s *site) count(part string) (n int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, r := range s.requests {
		if strings.Contains(r+"$", part) {
			n++
		}
	}
	return n
}

func (s *site) kubelet(ctx context.Context) (Blob, error) {
	return s.run().Package(ctx, must(ReleaseOf(34, 3)), Kubelet, AMD64)
}

func programOf(name string) []byte {
	data := make([]byte, 100_000)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return append(data, name...)
}

func tarball(names ...string) []byte {
	var buf bytes.Buffer
	zipped := gzip.NewWriter(&buf)
	out := tar.NewWriter(zipped)
	for _, name := range names {
		data := programOf(path.Base(name))
		_ = out.WriteHeader(&tar.Header{Name: name, Size: int64(len(data)), Mode: 0o600, Uid: 1001, ModTime: time.Now()})
		must(out.Write(data))
	}
	_, _ = out.Close(), zipped.Close()
	return buf.Bytes()
}

func fileSite(t *testing.T) *site {
	const (
		containerd = "/github.com/containerd/containerd/releases/download/v2.3.8/containerd-static-2.3.8-linux-"
		cni        = "/github.com/containernetworking/plugins/releases/download/v1.9.1/cni-plugins-linux-amd64-v1.9.1.tgz"
		runc       = "/github.com/opencontainers/runc/releases/download/v1.4.5/runc."
	)
	files := map[string][]byte{
		"/dl.k8s.io" + kubeletPath:  programOf("kubelet"),
		containerd + "amd64.tar.gz": tarball("bin/containerd-stress", "bin/ctr", "bin/containerd", "bin/containerd-shim-runc-v2"),
		containerd + "arm64.tar.gz": tarball("bin/containerd", "bin/containerd-shim-runc-v2"),
		cni:                         tarball("./LICENSE", "./portmap", "./bridge", "./loopback", "./host-local", "./vlan"),
		runc + "amd64":              programOf("runc"),
	}
	for name, data := range maps.Clone(files) {
		line := []byte(checksum.Of(data) + "  " + path.Base(name) + "\n")
		switch {
		case name == cni:
			files[name+".sha256"] = line
		case strings.HasPrefix(name, containerd):
			files[name+".sha256sum"] = line
		case strings.HasPrefix(name, runc):
			files[runc+"sha256sum"] = fmt.Appendf(nil, "-----BEGIN PGP SIGNED MESSAGE-----\nHash: SHA256\n\n%s  runc.arm64\n%s", checksum.Of(nil), line)
		default:
			files[name+".sha256"] = []byte(checksum.Of(data))
		}
	}
	return newSite(t, func(w http.ResponseWriter, r *http.Request) {
		if data, ok := files[r.URL.Path]; ok {
			http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(data))
		} else {
			http.NotFound(w, r)
		}
	})
}

func untar(t *testing.T, r io.Reader, mode int64) map[string][]byte {
	t.Helper()
	files := map[string][]byte{}
	for in := tar.NewReader(r); ; {
		h, err := in.Next()
		if errors.Is(err, io.EOF) {
			return files
		}
		check(t, err)
		if _, twice := files[h.Name]; twice || h.Typeflag != tar.TypeReg || h.Mode != mode || h.Uid != 0 || h.Gid != 0 {
			t.Errorf("bad or repeated entry %+v", h)
		}
		files[h.Name] = must(io.ReadAll(in))
	}
}

func wantPackage(t *testing.T, b Blob, p Package) {
	t.Helper()
	data := must(os.ReadFile(b.Path))
	files := untar(t, must(gzip.NewReader(bytes.NewReader(data))), 0o755)
	if checksum.Of(data) != b.SHA256 || int64(len(data)) != b.Size || len(files) != len(p.Paths()) {
		t.Fatalf("%+v does not match its file, which holds %v", b, slices.Collect(maps.Keys(files)))
	}
	for _, name := range p.Paths() {
		if !bytes.Equal(files[name[1:]], programOf(path.Base(name))) {
			t.Errorf("%s is wrong", name)
		}
	}
}

func TestPackagesHoldExactlyTheirPathsAndAlwaysTheSameBytes(t *testing.T) {
	one, other, release := fileSite(t), fileSite(t), must(ReleaseOf(34, 3))
	for _, p := range []Package{Kubelet, Containerd, Runc, CNI} {
		b := must(one.run().Package(t.Context(), release, p, AMD64))
		wantPackage(t, b, p)
		if again := must(other.run().Package(t.Context(), release, p, AMD64)); again.SHA256 != b.SHA256 {
			t.Errorf("%s differs between two caches", p)
		}
	}
	_, err := one.run().Package(t.Context(), release, Containerd, ARM64)
	wantError(t, err, "lacks ctr")
	_, err = one.run().Package(t.Context(), release, Kubelet, "riscv64")
	wantError(t, err, "riscv64", "amd64 or arm64")
}

func TestManyCallersInManyProcessesDownloadOnceAndAWarmCacheAsksNothing(t *testing.T) {
	s := fileSite(t)
	var ends atomic.Int32
	s.opts.Progress = func(_ string, done, total int64) {
		if done == total {
			ends.Add(1)
		}
	}
	var wg sync.WaitGroup
	for range 3 {
		store := s.run()
		for range 20 {
			wg.Go(func() { must(store.Package(t.Context(), must(ReleaseOf(34, 3)), Kubelet, AMD64)) })
		}
	}
	wg.Wait()
	wantPackage(t, must(s.kubelet(t.Context())), Kubelet)
	if s.count("") != 2 || ends.Load() != 1 {
		t.Errorf("want one checksum, one file and one end; got %q and %d ends", s.requests, ends.Load())
	}
}

func TestAnotherMirrorIsAskedForItsChecksumOnly(t *testing.T) {
	one, other := fileSite(t), fileSite(t)
	other.opts.CacheDir = one.opts.CacheDir
	if must(one.kubelet(t.Context())) != must(other.kubelet(t.Context())) || other.count("") != 1 {
		t.Errorf("got %q", other.requests)
	}
}

func sendPart(w http.ResponseWriter, data []byte, n int) {
	w.Header().Set("Content-Length", fmt.Sprint(len(data)))
	_, _ = w.Write(data[:n])
	w.(http.Flusher).Flush()
}

func TestABrokenDownloadGoesOn(t *testing.T) {
	good := programOf("kubelet")
	for name, c := range map[string]struct {
		first    handler
		noRanges bool
		want     string
	}{
		"from where it broke": {first: func(w http.ResponseWriter, _ *http.Request) { sendPart(w, good, 40000) }, want: "bytes=40000-"},
		"from the start on a server without ranges": {
			first: func(w http.ResponseWriter, _ *http.Request) { sendPart(w, good, 40000) }, noRanges: true, want: "bytes=40000-",
		},
		"from the start if the old part was wrong": {
			first: func(w http.ResponseWriter, _ *http.Request) { sendPart(w, make([]byte, 50000), 40000) }, want: "bytes=40000-",
		},
		"from the start if the old part was too long": {
			first: func(w http.ResponseWriter, _ *http.Request) { sendPart(w, make([]byte, 300000), 200000) }, want: "bytes=200000-",
		},
		"after a 503": {first: func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) }, want: "kubelet$"},
	} {
		t.Run(name, func(t *testing.T) {
			s := fileSite(t)
			var seen atomic.Bool
			s.set(func(w http.ResponseWriter, r *http.Request, serve handler) {
				if c.noRanges {
					r.Header.Del("Range")
				}
				if strings.HasSuffix(r.URL.Path, "kubelet") && !seen.Swap(true) {
					serve = c.first
				}
				serve(w, r)
			})
			wantPackage(t, must(s.kubelet(t.Context())), Kubelet)
			if s.count(c.want) == 0 {
				t.Errorf("no %q in %q", c.want, s.requests)
			}
		})
	}
}

func TestAnInterruptedCallerLeavesItsPartToTheOthers(t *testing.T) {
	s := fileSite(t)
	s.set(func(w http.ResponseWriter, r *http.Request, serve handler) {
		if strings.HasSuffix(r.URL.Path, "kubelet") && r.Header.Get("Range") == "" {
			sendPart(w, programOf("kubelet"), 40000)
			<-r.Context().Done()
			return
		}
		serve(w, r)
	})
	ctx, cancel := context.WithCancel(t.Context())
	s.opts.Progress = func(string, int64, int64) { cancel() }
	store, release := s.run(), must(ReleaseOf(34, 3))
	if _, err := store.Package(ctx, release, Kubelet, AMD64); !errors.Is(err, context.Canceled) {
		t.Fatal(err)
	}
	wantPackage(t, must(store.Package(t.Context(), release, Kubelet, AMD64)), Kubelet)
}

func TestASilentServerTimesOut(t *testing.T) {
	store := newSite(t, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }).run()
	store.stall = 10 * time.Millisecond
	_, err := store.Package(t.Context(), must(ReleaseOf(34, 3)), Kubelet, AMD64)
	wantError(t, err, "nothing arrived")
}

func TestFailuresNameTheURLButNotTheLogin(t *testing.T) {
	for _, c := range []struct {
		status, requests int
		body, want       string
	}{
		{404, 1, "", "404 Not Found"},
		{401, 1, "", "login"},
		{400, 1, "", "400"},
		{200, 1, "<html>", "no SHA-256 checksum for kubelet"},
		{200, 2, checksum.Of(nil)[1:] + "0", "its checksum is"},
	} {
		s := newSite(t, func(w http.ResponseWriter, r *http.Request) {
			if _, password, _ := r.BasicAuth(); password != "s3cret/" {
				t.Error("the login was not sent")
			}
			w.WriteHeader(c.status)
			_, _ = io.WriteString(w, c.body)
		})
		s.opts.Mirrors["dl.k8s.io"] = strings.Replace(s.URL, "//", "//ops:s3cret%2F@", 1)
		_, err := s.kubelet(t.Context())
		wantError(t, err, s.URL+kubeletPath, "artifacts.mirrors", c.want)
		if s.count("") != c.requests {
			t.Errorf("%s: got %q", c.want, s.requests)
		}
	}
	s := fileSite(t)
	for _, bad := range []string{"", "ops:s3cret@127.0.0.1", "http://ops:s3cret%@127.0.0.1", "http://127.0.0.1:1/s3cret@127.0.0.1", "ftp://127.0.0.1"} {
		s.opts.Mirrors["dl.k8s.io"] = bad
		_, err := s.kubelet(t.Context())
		wantError(t, err, "not a base URL")
	}
}

func flipByte(t *testing.T, b Blob) {
	data := must(os.ReadFile(b.Path))
	data[len(data)/2] ^= 1
	check(t, os.WriteFile(b.Path, data, 0o600))
}

func TestADamagedPackageIsFetchedAgain(t *testing.T) {
	s := fileSite(t)
	b := must(s.kubelet(t.Context()))
	flipByte(t, b)
	wantPackage(t, must(s.kubelet(t.Context())), Kubelet)

	check(t, os.Truncate(b.Path, 10))
	seal(b.Path)
	wantPackage(t, must(s.kubelet(t.Context())), Kubelet)

	flipByte(t, b)
	seal(b.Path)
	r := must(s.run().Open(b))
	defer r.Close()
	_, err := io.CopyN(io.Discard, r, b.Size)
	wantError(t, err, "damaged")
	wantPackage(t, must(s.kubelet(t.Context())), Kubelet)
}

func FuzzOnlyAChecksumFromTheListingIsFound(f *testing.F) {
	f.Add(checksum.Of(nil) + " *runc.amd64\r\n")
	f.Fuzz(func(t *testing.T, listing string) {
		if got, err := findChecksum(listing, "runc.amd64"); err == nil && (!isSHA256(got) || !strings.Contains(strings.ToLower(listing), got)) {
			t.Errorf("got %q", got)
		}
	})
}

func TestTagsFollowTheMinor(t *testing.T) {
	for version, want := range map[[2]int]string{{33, 5}: "3.5.33-0", {34, 0}: "3.6.14-0", {36, 99}: "3.6.14-0", {37, 2}: "3.7.3-0", {38, 0}: "3.7.3-0"} {
		if got := must(ReleaseOf(version[0], version[1])).ControlPlane()[3]; got != "registry.k8s.io/etcd:"+want {
			t.Errorf("%v has %s", version, got)
		}
	}
	for _, version := range [][2]int{{32, 9}, {39, 0}, {34, -1}} {
		_, err := ReleaseOf(version[0], version[1])
		wantError(t, err, "1.33 to 1.38")
	}
}
