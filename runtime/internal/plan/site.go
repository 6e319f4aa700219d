package plan

import (
	"slices"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/registry"
	"github.com/installer/installer/runtime/internal/render"
)

// Site sums up what the file only refers to. Without one, a plan leaves registries, hooks and add-ons as they are.
type Site struct {
	Hooks []Hook
	// Registries has the SHA-256 of each of containerd's files about registries, by path. Only apply reads it.
	Registries map[string]string
	// Addons are as the cluster should come to remember them.
	Addons []record.Addon
	// Preload are the add-ons' images, which every host gets if there is no local registry to pull them from.
	Preload []string
	// Stock is what the local registry should hold. An item with no architecture stands for each that the hosts have.
	Stock []registry.Item
}

// Hook is a hook of the file, and a digest of its content.
type Hook struct {
	clusterfile.Hook
	Digest string
	// Noted are the files whose content a host remembers once the hook has run there. The planner sets it.
	Noted []string
}

// own adds files to the host's record, which the step that writes them stores first.
func (p *planner) own(h *host, paths []string) {
	p.check = "files"
	r := &h.Record
	r.Files, r.Folders = slices.Clone(r.Files), slices.Clone(r.Folders)
	for _, path := range paths {
		if slices.Contains(r.Files, path) {
			continue
		}
		if h.facts.Has(path) {
			p.refuse("%s: %s is in the way\n  move it away; the installer overwrites nothing that it did not make", h.Label(), path)
		}
		r.Files = append(r.Files, path)
		for _, dir := range render.Parents(path) {
			if !h.facts.Has(dir) && !slices.Contains(r.Folders, dir) {
				r.Folders = append(r.Folders, dir)
			}
		}
	}
}
