package inputs

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/installer/installer/internal/home"
	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/addon"
	"github.com/installer/installer/runtime/internal/artifacts"
	"github.com/installer/installer/runtime/internal/checksum"
)

var errTooLarge = errors.New("it is larger than 16 MiB")

func (in *Inputs) keep(name string, data []byte, err error) ([]byte, error) {
	if err == nil && len(data) > artifacts.FileLimit {
		err = errTooLarge
	}
	if err != nil {
		return nil, fmt.Errorf("the %s: %w", name, err)
	}
	if in.Files == nil {
		in.Files = map[string][]byte{}
	}
	in.Files[name] = data
	return data, nil
}

// local reads a file, or has folder read a folder.
func (in *Inputs) local(name, file string, folder func(string) ([]byte, error)) (data []byte, err error) {
	if file, err = home.Expand(file); err != nil {
		return in.keep(name, nil, err)
	}
	info, err := os.Stat(file)
	switch {
	case errors.Is(err, fs.ErrNotExist) && in.Bundle != nil:
		if data, err = in.Bundle.File(name); err != nil {
			err = fmt.Errorf("%s does not exist, and %w", file, err)
		}
	case err != nil:
	case info.IsDir() && folder != nil:
		data, err = folder(file)
	case info.Size() > artifacts.FileLimit:
		err = errTooLarge
	default:
		data, err = os.ReadFile(file)
	}
	return in.keep(name, data, err)
}

func (in *Inputs) content(ctx context.Context, spec clusterfile.Addon) ([]byte, error) {
	source, kind, folder := spec.Chart+spec.Repository, "chart", addon.Pack
	if spec.Manifest != "" {
		source, kind, folder = spec.Manifest, "manifest", joinManifests
	}
	if !strings.Contains(source, "://") {
		return in.local(fmt.Sprintf("%s %s of add-on %s", kind, filepath.Base(source), spec.Name), source, folder)
	}
	name := fmt.Sprintf("%s %s of add-on %s", kind, strings.TrimSpace(source+" "+spec.Version), spec.Name)
	var data []byte
	var err error
	switch ref, oci := strings.CutPrefix(source, "oci://"); {
	case in.Bundle != nil:
		return in.Bundle.File(name)
	case oci:
		// A tag cannot hold a plus sign, so Helm stores it as an underscore.
		data, err = in.Store.Chart(ctx, ref+":"+strings.ReplaceAll(spec.Version, "+", "_"))
	case spec.Repository != "":
		data, err = in.fromRepository(ctx, source, spec.Version)
	default:
		data, err = in.Store.Fetch(ctx, source)
	}
	return in.keep(name, data, err)
}

// joinManifests reads the YAML and JSON files in and below a folder, in the order of their names.
func joinManifests(folder string) (all []byte, err error) {
	files := os.DirFS(folder)
	err = fs.WalkDir(files, ".", func(name string, entry fs.DirEntry, err error) error {
		hidden := name != "." && strings.HasPrefix(path.Base(name), ".")
		switch {
		case err != nil:
			return err
		case entry.IsDir() && hidden:
			return fs.SkipDir
		case entry.IsDir() || hidden || !slices.Contains([]string{".yaml", ".yml", ".json"}, path.Ext(name)):
			return nil
		case strings.HasPrefix(entry.Name(), "kustomization."):
			return fmt.Errorf("%s is for kustomize; name the output of kustomize build instead", filepath.Join(folder, name))
		}
		data, err := fs.ReadFile(files, name)
		all = append(append(all, "\n---\n"...), data...)
		if len(all) > artifacts.FileLimit {
			return errTooLarge
		}
		return err
	})
	return all, err
}

func (in *Inputs) fromRepository(ctx context.Context, source, version string) ([]byte, error) {
	base, name := path.Split(source)
	text, err := in.Store.Fetch(ctx, base+"index.yaml")
	if err != nil {
		return nil, err
	}
	var index struct {
		Entries map[string][]struct {
			Version, Digest string
			URLs            []string
		}
	}
	if err := yaml.Unmarshal(text, &index); err != nil {
		return nil, fmt.Errorf("%sindex.yaml is not a Helm repository's index: %w", base, err)
	}
	for _, entry := range index.Entries[name] {
		if strings.TrimPrefix(entry.Version, "v") != strings.TrimPrefix(version, "v") || len(entry.URLs) == 0 {
			continue
		}
		address, err := url.Parse(base)
		if err == nil {
			address, err = address.Parse(entry.URLs[0])
		}
		if err != nil {
			return nil, err
		}
		if address.Scheme == "oci" {
			return in.Store.Chart(ctx, address.Host+address.Path)
		}
		data, err := in.Store.Fetch(ctx, address.String())
		if err == nil && entry.Digest != "" && strings.TrimPrefix(entry.Digest, "sha256:") != checksum.Of(data) {
			err = errors.New("its archive does not match the digest in the repository's index")
		}
		return data, err
	}
	return nil, fmt.Errorf("the repository has no version %s of %s; check both names", version, name)
}
