package assets

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"path"
	"strings"

	"github.com/installer/installer/test/internal/mirror"
)

// release is a published file. Both addresses are official ones, less "https://".
type release struct {
	file, checksum string
	style          checksumStyle
}

// checksumStyle is one of the ways in which projects write their checksum files.
type checksumStyle int

const (
	digestOnly checksumStyle = iota
	digestAndName
	clearSigned
)

func kubernetesRelease(v Version, program string) release {
	file := fmt.Sprintf("dl.k8s.io/release/%s/bin/linux/amd64/%s", v, program)
	return release{file, file + ".sha256", digestOnly}
}

func containerdRelease(version string) release {
	file := "github.com/containerd/containerd/releases/download/v" + version + "/containerd-static-" + version + "-linux-amd64.tar.gz"
	return release{file, file + ".sha256sum", digestAndName}
}

func runcRelease(version string) release {
	dir := "github.com/opencontainers/runc/releases/download/v" + version
	return release{dir + "/runc.amd64", dir + "/runc.sha256sum", clearSigned}
}

func cniRelease() release {
	const file = "github.com/containernetworking/plugins/releases/download/v" + cniVersion + "/cni-plugins-linux-amd64-v" + cniVersion + ".tgz"
	return release{file, file + ".sha256", digestAndName}
}

// publish shelves a local file as the release, with a checksum file in the official style.
func (r release) publish(shelf mirror.Shelf, local string) error {
	file, err := os.Open(local)
	if err != nil {
		return err
	}
	defer file.Close()
	hash := sha256.New()
	if err := shelf.AddFile(r.file, io.TeeReader(file, hash)); err != nil {
		return err
	}
	text := fmt.Sprintf("%x", hash.Sum(nil))
	switch r.style {
	case digestOnly:
	case digestAndName:
		text += "  " + path.Base(r.file) + "\n"
	case clearSigned:
		// Another file comes first, as upstream, so that a reader has to match on the name.
		text = fmt.Sprintf("-----BEGIN PGP SIGNED MESSAGE-----\nHash: SHA256\n\n%x  libseccomp.tar.gz\n%s  %s\n"+
			"-----BEGIN PGP SIGNATURE-----\n\nunsigned\n-----END PGP SIGNATURE-----\n", sha256.Sum256(nil), text, path.Base(r.file))
	}
	return shelf.AddFile(r.checksum, strings.NewReader(text))
}

// digestIn finds the release's digest in the text of its checksum file.
func (r release) digestIn(checksums string) (string, bool) {
	for line := range strings.Lines(checksums) {
		fields := strings.Fields(line)
		if len(fields) > 0 && (r.style != clearSigned || len(fields) == 2 && fields[1] == path.Base(r.file)) {
			return fields[0], true
		}
	}
	return "", false
}

// shelveRelease downloads a release, or has build write it to the given file.
func (c *Cache) shelveRelease(ctx context.Context, name string, r release, build func(file, scratch string) error) error {
	return c.shelve(ctx, name, func(shelf mirror.Shelf, scratch string) error {
		if official := c.Official(); official != nil {
			return official.download(ctx, shelf, r)
		}
		file := scratch + "/release"
		if err := build(file, scratch); err != nil {
			return err
		}
		return r.publish(shelf, file)
	})
}
