package artifacts

import (
	"archive/tar"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"

	"github.com/klauspost/compress/gzip"

	"github.com/installer/installer/internal/vip"
	"github.com/installer/installer/runtime/internal/content"
)

// RelayProgram is the VIP program, with which hosts pass content on.
type RelayProgram struct {
	SHA256 string
	Size   int64
	// Packed is a tar.gz of it alone.
	Packed content.Blob
}

// RelayProgram gives the one of this installer's version, since the two speak no other's protocol.
func (s *Store) RelayProgram(ctx context.Context, arch Arch) (RelayProgram, error) {
	return share(ctx, s, "relay for "+string(arch), func() (RelayProgram, error) {
		if known, ok := s.relays.Load(arch); ok {
			return known.(RelayProgram), nil
		}
		program, err := s.readRelay(ctx, arch)
		if err == nil {
			s.relays.Store(arch, program)
		}
		return program, err
	})
}

func (s *Store) readRelay(ctx context.Context, arch Arch) (none RelayProgram, err error) {
	blob, err := s.Package(ctx, Release{}, VIP, arch)
	if err != nil {
		return none, err
	}
	if version := s.VIPVersion(ctx, arch); version != vip.Version {
		return none, fmt.Errorf("the bundle's %s is %s, not %s", vipProgram, version, vip.Version)
	}
	packed, err := s.Open(blob)
	if err != nil {
		return none, err
	}
	defer packed.Close()
	plain, err := gzip.NewReader(packed)
	if err != nil {
		return none, err
	}
	archive, hash := tar.NewReader(plain), sha256.New()
	if _, err := archive.Next(); err != nil {
		return none, err
	}
	size, err := io.Copy(hash, archive)
	return RelayProgram{hex.EncodeToString(hash.Sum(nil)), size, s.Content(blob)}, err
}
