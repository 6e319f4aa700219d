package backup

import (
	"archive/tar"
	"bufio"
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"maps"
	"strings"

	"filippo.io/age"

	"github.com/installer/installer/runtime/internal/checksum"
	"github.com/installer/installer/runtime/internal/format"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/render"
)

const (
	ageMagic = "age-encryption.org/v1\n"
	// smallLimit bounds all entries but the snapshot together, and entryLimit their number.
	smallLimit = 32 << 20
	entryLimit = 256
	tarBlock   = 512
)

var (
	errNoBackup  = errors.New("it is not a backup that installer made\n  name a file from installer backup, or a master's scheduled snapshot")
	errEncrypted = errors.New("it is encrypted")
)

// Unlock gives the keys to an encrypted backup, and is told whether it needs a passphrase.
type Unlock func(passphrase bool) ([]age.Identity, error)

// Backup is a backup of which every byte has been checked.
type Backup struct {
	Contents
	// Size and Sum, a SHA-256 in hex, describe the snapshot.
	Size int64
	Sum  string

	stored     *io.SectionReader
	identities []age.Identity
}

// Read checks a whole backup, and holds all of it but the snapshot. stored must stay readable for Snapshot.
func Read(ctx context.Context, stored *io.SectionReader, unlock Unlock) (*Backup, error) {
	b := &Backup{stored: stored}
	if sealed, passphrase := b.sealed(); sealed {
		var err error
		if b.identities, err = unlock(passphrase); err != nil {
			return nil, err
		}
	}
	plain, err := b.plain()
	if wrong := (*age.NoIdentityMatchError)(nil); errors.As(err, &wrong) {
		return nil, errors.New("the passphrase or identity does not open it\n  give the one that it was encrypted for")
	}
	if err == nil {
		err = b.check(&meter{ctx: ctx, Reader: plain})
	}
	switch {
	case ctx.Err() != nil:
		return nil, context.Cause(ctx)
	case err == nil:
		return b, nil
	case errors.Is(err, errNoBackup), errors.Is(err, format.ErrNewer):
		return nil, err
	case errors.Is(err, io.ErrUnexpectedEOF), errors.Is(err, io.EOF):
		return nil, errors.New("it is cut short\n  copy it again, or use another backup")
	}
	return nil, fmt.Errorf("it is damaged or cut short: %w\n  copy it again, or use another backup", err)
}

func (b *Backup) sealed() (sealed, passphrase bool) {
	head := make([]byte, 64)
	n, _ := b.stored.ReadAt(head, 0) // Whatever went wrong will again, on the read that counts.
	rest, sealed := bytes.CutPrefix(head[:n], []byte(ageMagic))
	return sealed, bytes.HasPrefix(rest, []byte("-> scrypt "))
}

// plain reads the tar from its start.
func (b *Backup) plain() (io.Reader, error) {
	stored := bufio.NewReaderSize(io.NewSectionReader(b.stored, 0, b.stored.Size()), int(min(b.stored.Size(), 256<<10)))
	if sealed, _ := b.sealed(); !sealed {
		return stored, nil
	}
	if len(b.identities) == 0 {
		return nil, errEncrypted
	}
	return age.Decrypt(stored, b.identities...)
}

// open reads the manifest, and leaves the archive at the entry after it.
func open(plain io.Reader) (archive *tar.Reader, manifest []byte, err error) {
	// A tar begins with the name of its first entry.
	name := make([]byte, len(manifestName))
	if n, err := io.ReadFull(plain, name); err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF) {
		return nil, nil, err
	} else if !strings.HasPrefix(manifestName, string(name[:n])) {
		return nil, nil, errNoBackup
	} else if err != nil {
		return nil, nil, err
	}
	archive = tar.NewReader(io.MultiReader(bytes.NewReader(name), plain))
	if _, err = archive.Next(); err == nil {
		manifest, err = io.ReadAll(io.LimitReader(archive, 1<<20))
	}
	return archive, manifest, err
}

func (b *Backup) check(plain *meter) error {
	archive, manifest, err := open(plain)
	if err != nil {
		return err
	}
	if b.Manifest, err = decodeManifest(manifest); err != nil {
		return err
	}
	small, sums := map[string][]byte{}, map[string]string{manifestName: checksum.Of(manifest)}
	for room := int64(smallLimit); small[sumsName] == nil; {
		header, err := archive.Next()
		if err != nil {
			return err
		}
		switch name := header.Name; {
		case header.Typeflag != tar.TypeReg || sums[name] != "" || len(sums) > entryLimit || name != snapshotName && header.Size > room:
			return fmt.Errorf("no backup has an entry like %q", name)
		case name == snapshotName:
			hash := sha256.New()
			b.Size, err = io.Copy(hash, Checked(archive, header.Size))
			b.Sum = checksum.Hex(hash)
			sums[name] = b.Sum
		default:
			small[name], err = io.ReadAll(archive)
			sums[name], room = checksum.Of(small[name]), room-header.Size
		}
		if err != nil {
			return err
		}
	}
	if err := plain.checkEnd(); err != nil {
		return err
	}
	if err := compare(sums, string(small[sumsName])); err != nil {
		return err
	}
	return b.fill(small)
}

func compare(found map[string]string, listed string) error {
	left := maps.Clone(found)
	delete(left, sumsName)
	for line := range strings.Lines(listed) {
		sum, name, _ := strings.Cut(strings.TrimSuffix(line, "\n"), "  ")
		if sum == "" || left[name] != sum {
			return fmt.Errorf("%q does not match its checksum", name)
		}
		delete(left, name)
	}
	if len(left) > 0 {
		return fmt.Errorf("%s leaves out some entries", sumsName)
	}
	return nil
}

func (b *Backup) fill(small map[string][]byte) error {
	if b.Size == 0 {
		return fmt.Errorf("it lacks %s", snapshotName)
	}
	b.Secrets = map[string][]byte{}
	for name, data := range small {
		if strings.HasPrefix(name, "pki/") {
			b.Secrets[render.Kubernetes+name] = data
		}
	}
	for _, path := range render.SharedSecrets() {
		// An encryption.yaml that was emptied is damage that a restore can make up for, with the masters' copy.
		if data, held := b.Secrets[path]; !held || len(data) == 0 && path != render.EncryptionPath {
			return fmt.Errorf("it lacks %s", strings.TrimPrefix(path, render.Kubernetes))
		}
	}
	cluster, err := record.Decode[record.Cluster](small[recordName])
	if err != nil {
		return fmt.Errorf("%s: %w", recordName, err)
	}
	b.Record = *cluster
	return nil
}

// Snapshot streams etcd's snapshot. Its bytes are read anew, so whoever gets them checks them against Sum.
func (b *Backup) Snapshot() (io.Reader, error) {
	plain, err := b.plain()
	if err != nil {
		return nil, err
	}
	return find(plain, snapshotName)
}

func find(plain io.Reader, name string) (io.Reader, error) {
	archive, _, err := open(plain)
	for err == nil {
		var header *tar.Header
		if header, err = archive.Next(); err == nil && header.Name == name {
			return archive, nil
		}
	}
	return nil, err
}

// meter counts what is read, and stops with its context.
type meter struct {
	io.Reader
	ctx  context.Context
	read int64
}

func (m *meter) Read(p []byte) (int, error) {
	if err := m.ctx.Err(); err != nil {
		return 0, err
	}
	n, err := m.Reader.Read(p)
	m.read += int64(n)
	return n, err
}

// checkEnd demands the two empty blocks that close a tar, which archive/tar would do without.
func (m *meter) checkEnd() error {
	padding := -m.read & (tarBlock - 1)
	rest, err := io.ReadAll(io.LimitReader(m, 1<<20))
	switch {
	case err != nil:
		return err
	case len(bytes.Trim(rest, "\x00")) > 0:
		return errors.New("something follows its checksums")
	case int64(len(rest)) < padding+2*tarBlock || m.read%tarBlock != 0:
		return io.ErrUnexpectedEOF
	}
	return nil
}
