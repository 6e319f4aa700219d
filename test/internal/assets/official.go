package assets

import (
	"context"
	"crypto/sha256"
	"fmt"
	"hash"
	"io"
	"net/http"
	"os"
	"sync"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	"github.com/installer/installer/test/internal/mirror"
)

// Official fills the mirror from the places where the projects publish.
type Official struct{ transport http.RoundTripper }

// ChooseSource returns a value for Cache.Official. The setting is "official", "build", or empty to try the internet once.
func ChooseSource(ctx context.Context, setting string, transport http.RoundTripper) (func() *Official, error) {
	if setting != "" && setting != "official" && setting != "build" {
		return nil, fmt.Errorf("LAB_SOURCE is %q: set it to official or build, or unset it", setting)
	}
	return sync.OnceValue(func() *Official {
		official := &Official{transport}
		if setting == "official" || setting == "" && official.reachable(ctx) {
			return official
		}
		return nil
	}), nil
}

func (o *Official) reachable(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, 4*time.Second)
	defer cancel()
	body, err := o.open(ctx, kubernetesRelease(DefaultKubernetes, "kubeadm").checksum)
	return err == nil && body.Close() == nil
}

func (o *Official) open(ctx context.Context, address string) (io.ReadCloser, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "https://"+address, nil)
	if err != nil {
		return nil, err
	}
	response, err := (&http.Client{Transport: o.transport, Timeout: 30 * time.Minute}).Do(request)
	if err != nil {
		return nil, err
	}
	if response.StatusCode != http.StatusOK {
		response.Body.Close()
		return nil, fmt.Errorf("%s: %s", request.URL, response.Status)
	}
	return response.Body, nil
}

func (o *Official) fetch(ctx context.Context, shelf mirror.Shelf, address string) (hash.Hash, error) {
	body, err := o.open(ctx, address)
	if err != nil {
		return nil, err
	}
	defer body.Close()
	sum := sha256.New()
	return sum, shelf.AddFile(address, io.TeeReader(body, sum))
}

func (o *Official) download(ctx context.Context, shelf mirror.Shelf, r release) error {
	if _, err := o.fetch(ctx, shelf, r.checksum); err != nil {
		return err
	}
	checksums, err := os.ReadFile(shelf.File(r.checksum))
	if err != nil {
		return err
	}
	want, ok := r.digestIn(string(checksums))
	if !ok {
		return fmt.Errorf("https://%s has no checksum for %s", r.checksum, r.file)
	}
	sum, err := o.fetch(ctx, shelf, r.file)
	if err != nil {
		return err
	}
	if got := fmt.Sprintf("%x", sum.Sum(nil)); got != want {
		return fmt.Errorf("https://%s has the checksum %s, not %s: run the same command again", r.file, got, want)
	}
	return nil
}

func (o *Official) pull(ctx context.Context, reference, arch string) (v1.Image, error) {
	parsed, err := name.ParseReference(reference)
	if err != nil {
		return nil, err
	}
	return remote.Image(parsed, remote.WithContext(ctx), remote.WithTransport(o.transport),
		remote.WithPlatform(v1.Platform{OS: "linux", Architecture: arch}))
}
