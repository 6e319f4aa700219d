// Package inputs gathers what a Clusterfile only refers to: add-ons, hooks' files, CAs and registry passwords.
package inputs

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/addon"
	"github.com/installer/installer/runtime/internal/artifacts"
	"github.com/installer/installer/runtime/internal/bundle"
	"github.com/installer/installer/runtime/internal/checksum"
	"github.com/installer/installer/runtime/internal/render"
)

// Inputs holds what its Load methods have read.
type Inputs struct {
	File  *clusterfile.Cluster
	Store *artifacts.Store
	// Bundle, if set, stands in for every URL, and for each local file that is not there.
	Bundle *bundle.Bundle

	Addons      []*addon.Addon
	Hooks       []Hook
	Credentials render.Credentials
	OwnCA       *OwnCA
	// Files is all that was read, under its name in a bundle.
	Files map[string][]byte
}

// Hook is a hook with its content.
type Hook struct {
	clusterfile.Hook
	Program []byte
	Placed  []render.File
	Digest  string
}

// LoadHooks reads the hooks that run at these times.
func (in *Inputs) LoadHooks(times ...clusterfile.HookTime) (failures error) {
	for _, spec := range in.File.Spec.Hooks {
		if !slices.Contains(times, spec.When) {
			continue
		}
		hook := Hook{Hook: spec}
		read := func(what, path string) []byte {
			data, err := in.local(fmt.Sprintf("%s of hook %s", what, spec.Name), path, nil)
			failures = errors.Join(failures, err)
			return data
		}
		if spec.Script != "" {
			hook.Program = read("script "+filepath.Base(spec.Script), spec.Script)
		}
		described := fmt.Sprintf("%s %s\n", spec.When, checksum.Of(hook.Program))
		for _, f := range spec.Files {
			mode, err := strconv.ParseUint(f.Mode, 8, 32)
			if err != nil {
				mode = 0o600
			}
			placed := render.File{Path: f.Target, Mode: fs.FileMode(mode), Data: read("file "+f.Target, f.Source)}
			hook.Placed = append(hook.Placed, placed)
			described += fmt.Sprintf("%s %o %s\n", f.Target, mode, checksum.Of(placed.Data))
		}
		hook.Digest = checksum.Of([]byte(described))
		in.Hooks = append(in.Hooks, hook)
	}
	return failures
}

// LoadCAs reads the CAs of external registries.
func (in *Inputs) LoadCAs() (failures error) {
	in.Credentials.CAs = map[string][]byte{}
	for _, e := range in.File.Spec.Registry.External {
		if e.CA == "" {
			continue
		}
		data, err := in.local("CA of registry "+e.Address, e.CA, nil)
		if err == nil && (!x509.NewCertPool().AppendCertsFromPEM(data) || strings.Contains(string(data), "PRIVATE KEY")) {
			err = fmt.Errorf("the CA of registry %s: %s must hold PEM certificates, and no key", e.Address, e.CA)
		}
		in.Credentials.CAs[e.Address], failures = data, errors.Join(failures, err)
	}
	return failures
}

// LoadPasswords reads the registries' passwords. prompt may be nil.
func (in *Inputs) LoadPasswords(prompt func(string) (string, error)) (failures error) {
	reveal := func(registry string, secret clusterfile.Secret) string {
		value, err := Reveal(secret, prompt, "Password for "+registry+": ")
		if err != nil {
			failures = errors.Join(failures, fmt.Errorf("the password for %s: %w", registry, err))
		}
		return value
	}
	in.Credentials.Passwords = map[string]string{}
	for _, e := range in.File.Spec.Registry.External {
		in.Credentials.Passwords[e.Address] = reveal(e.Address, e.Password)
	}
	in.Credentials.Local = reveal("the local registry", in.File.Spec.Registry.Local.Password)
	if len(in.Credentials.Local) > 72 {
		return errors.Join(failures, errors.New("the password for the local registry is longer than 72 bytes; shorten it"))
	}
	return failures
}

// LoadAddons reads, or downloads, every add-on.
func (in *Inputs) LoadAddons(ctx context.Context) error {
	files, err := render.New(in.File)
	if err != nil {
		return err
	}
	var failures error
	for _, spec := range in.File.Spec.Addons {
		content, err := in.content(ctx, spec)
		var values [][]byte
		for i, path := range spec.Values {
			text, failure := in.local(fmt.Sprintf("values %d (%s) of add-on %s", i+1, filepath.Base(path), spec.Name), path, nil)
			values, err = append(values, text), errors.Join(err, failure)
		}
		if err != nil {
			failures = errors.Join(failures, err)
		} else if a, err := addon.New(spec, content, values, files.Placeholders()); err != nil {
			failures = errors.Join(failures, fmt.Errorf("add-on %s: %w", spec.Name, err))
		} else {
			in.Addons = append(in.Addons, a)
		}
	}
	return failures
}

// AddonImages lists the images of the loaded add-ons. Those that only a manifest names and that lie in one of
// registry.external are left out: hosts pull them from there.
func (in *Inputs) AddonImages(ctx context.Context) (refs []string, err error) {
	spec := in.File.Spec
	for i, a := range in.Addons {
		named, err := a.Images(ctx, spec.Kubernetes.String())
		if err != nil {
			return nil, fmt.Errorf("add-on %s: %w", a.Record.Name, err)
		}
		refs = append(refs, slices.DeleteFunc(named, func(ref string) bool {
			return slices.ContainsFunc(spec.Registry.External, func(e clusterfile.ExternalRegistry) bool { return strings.HasPrefix(ref, e.Address+"/") })
		})...)
		for _, ref := range spec.Addons[i].Images {
			refs = append(refs, artifacts.Normalize(ref))
		}
	}
	slices.Sort(refs)
	return slices.Compact(refs), nil
}
