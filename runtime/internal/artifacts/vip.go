package artifacts

import (
	"archive/tar"
	"bytes"
	"context"
	"debug/buildinfo"
	"debug/elf"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/installer/installer/internal/vip"
	"github.com/installer/installer/runtime/internal/checksum"
)

const (
	vipProgram = "installer-vip"
	vipSource  = "github.com/installer/installer/cmd/" + vipProgram
)

// program is held in memory, so that what is packed is what was checked.
type program struct {
	content []byte
	sha256  string
}

func (p program) at(path string) func(*tar.Writer) error {
	return func(out *tar.Writer) error {
		return addProgram(out, path, int64(len(p.content)), bytes.NewReader(p.content))
	}
}

func (s *Store) vipPackage(ctx context.Context, arch Arch) (Blob, error) {
	prog, err := s.vipProgram(ctx, arch)
	if err != nil {
		return Blob{}, err
	}
	return s.derive(ctx, VIP.Paths()[0]+" from sha256:"+prog.sha256, func() (Blob, error) {
		b, _, err := s.cache.pack(prog.at(VIP.Paths()[0]))
		return b, err
	})
}

func (s *Store) vipImage(ctx context.Context, p *pull) (Image, error) {
	prog, err := s.vipProgram(ctx, p.arch)
	if err != nil {
		return Image{}, err
	}
	key := "VIP image from sha256:" + prog.sha256
	return share(ctx, s, key, func() (Image, error) {
		if img, ok := p.cached(ctx, key); ok {
			return img, nil
		}
		manifest, err := s.buildVIPImage(prog, p.arch)
		if err == nil {
			err = s.cache.remember(key, manifest)
		}
		if err != nil {
			return Image{}, err
		}
		return p.gather(ctx, manifest)
	})
}

func (s *Store) buildVIPImage(prog program, arch Arch) (manifest Blob, err error) {
	describe := func(b Blob, kind types.MediaType) v1.Descriptor {
		return v1.Descriptor{MediaType: kind, Size: b.Size, Digest: v1.Hash{Algorithm: "sha256", Hex: b.SHA256}}
	}
	layer, diffID, err := s.cache.pack(prog.at(vipProgram))
	if err != nil {
		return Blob{}, err
	}
	config, err := putJSON(s.cache, v1.ConfigFile{
		OS: "linux", Architecture: string(arch),
		Config: v1.Config{Entrypoint: []string{"/" + vipProgram}},
		RootFS: v1.RootFS{Type: "layers", DiffIDs: []v1.Hash{{Algorithm: "sha256", Hex: diffID}}},
	})
	if err != nil {
		return Blob{}, err
	}
	return putJSON(s.cache, document{
		SchemaVersion: 2, MediaType: types.OCIManifestSchema1,
		Config: new(describe(config, types.OCIConfigJSON)),
		Layers: []v1.Descriptor{describe(layer, types.OCILayer)},
	})
}

func putJSON[T document | v1.ConfigFile](c *cache, value T) (Blob, error) {
	data, err := json.Marshal(value)
	if err != nil {
		return Blob{}, err
	}
	return c.put(data)
}

func (s *Store) vipProgram(ctx context.Context, arch Arch) (program, error) {
	return share(ctx, s, "VIP program for "+string(arch), func() (program, error) {
		if known, ok := s.vipPrograms.Load(arch); ok {
			return known.(program), nil
		}
		prog, err := findVIP(s.opts.VIPDir, arch)
		if err == nil {
			s.vipPrograms.Store(arch, prog)
		}
		return prog, err
	})
}

func findVIP(dir string, arch Arch) (program, error) {
	if dir == "" {
		self, err := os.Executable()
		if err == nil {
			// A link on PATH may lead into an unpacked archive, and only Linux has followed it already.
			self, err = filepath.EvalSymlinks(self)
		}
		if err != nil {
			return program{}, fmt.Errorf("cannot find the installer's own folder, which holds %s: %w", vipProgram, err)
		}
		dir = filepath.Dir(self)
	}
	lib := filepath.Join(dir, "..", "lib", "installer")
	// A relative entry of PATH would let the current folder supply a program that runs as root on every host.
	onPath := slices.DeleteFunc(filepath.SplitList(os.Getenv("PATH")), func(d string) bool { return !filepath.IsAbs(d) })
	name := vipProgram + "-linux-" + string(arch)

	var unfit strings.Builder
	for _, folder := range append([]string{dir, lib}, onPath...) {
		for _, path := range []string{filepath.Join(folder, name), filepath.Join(folder, vipProgram)} {
			content, err := os.ReadFile(path)
			if err == nil {
				err = checkVIP(content, arch)
			}
			if err == nil {
				return program{content, checksum.Of(content)}, nil
			}
			if !errors.Is(err, fs.ErrNotExist) {
				fmt.Fprintf(&unfit, "\n  %s: %v", path, err)
			}
		}
	}
	return program{}, fmt.Errorf("%s hosts need the program %s, and no usable one is in %s, in %s or on PATH%s\n"+
		"  the installer's archives and packages have it in lib/installer; keep that folder beside bin\n"+
		"  or build it in a clone of the installer, at the commit that `installer version` prints:\n"+
		"    CGO_ENABLED=0 GOOS=linux GOARCH=%s go build -o %s ./cmd/%s",
		arch, name, dir, lib, unfit.String(), arch, shellWord(filepath.Join(dir, name)), vipProgram)
}

func shellWord(s string) string {
	if strings.Trim(s, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789/._-") == "" {
		return s
	}
	return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'"
}

// checkVIP does not run the program, which is often for another system than this one.
func checkVIP(content []byte, arch Arch) error {
	file, err := elf.NewFile(bytes.NewReader(content))
	if err != nil || (file.OSABI != elf.ELFOSABI_NONE && file.OSABI != elf.ELFOSABI_LINUX) {
		return errors.New("not a Linux program")
	}
	if file.Machine != map[Arch]elf.Machine{AMD64: elf.EM_X86_64, ARM64: elf.EM_AARCH64}[arch] {
		return fmt.Errorf("not built for %s", arch)
	}
	if slices.ContainsFunc(file.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }) {
		return errors.New("linked dynamically, but its image has no libraries")
	}
	if info, err := buildinfo.Read(bytes.NewReader(content)); err == nil && info.Path != vipSource {
		return fmt.Errorf("built from %q, not from %s", info.Path, vipSource)
	}
	if !bytes.Contains(content, []byte(vip.Version)) {
		return fmt.Errorf("not version %s, which this installer needs", vip.Version)
	}
	return nil
}
