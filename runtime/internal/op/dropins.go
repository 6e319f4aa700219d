package op

import (
	"maps"
	"slices"

	"github.com/installer/installer/runtime/internal/cluster"
	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/render"
)

// warnOfDropIns names the drop-ins that will hide a change of config.toml. NVIDIA's tools copy the settings of the day into
// theirs. One that merely differs from config.toml is its owner's business.
func warnOfDropIns(b *plan.Builder, h *cluster.Host) {
	found := h.Facts.Containerd
	if len(found.DropIns) == 0 {
		return
	}
	groups, _ := h.Disk().Groups() // changedGroups reports that failure.
	for _, g := range groups {
		for _, config := range lists.Filter(g.Files, func(f render.File) bool { return f.Path == render.ContainerdConfig }) {
			wanted := render.ContainerdSettings(config.Data)
			for _, path := range slices.Sorted(maps.Keys(found.DropIns)) {
				hidden := lists.Filter(slices.Sorted(maps.Keys(found.DropIns[path])), func(key string) bool {
					return found.Config[key] != wanted[key] && found.DropIns[path][key] != wanted[key]
				})
				if len(hidden) > 0 {
					b.Warn("%s: %s also sets %s, and wins over the change; take that out of it, and restart containerd", h.Label(), path, few(hidden))
				}
			}
		}
	}
}
