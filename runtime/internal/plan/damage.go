package plan

import (
	"slices"

	"github.com/installer/installer/runtime/internal/checksum"
	"github.com/installer/installer/runtime/internal/render"
)

// damaged lists those of the paths that are not as they were made, and those of the required ones that are gone.
func (h *host) damaged(paths, required []string) []string {
	f := h.facts
	return filter(paths, func(path string) bool {
		// These are wrong whatever was noted, or if nothing was.
		useless := !f.Has(path) || f.Sums[path] == checksum.Of(nil) || path == render.EtcdManifest && f.EtcdTag == "" || path == render.APIManifest && f.APIVersion == ""
		return f.Edited(path) || useless && slices.Contains(required, path)
	})
}

// describeDamage says what is wrong with each file.
func (h *host) describeDamage(paths []string) (lines []string) {
	for _, path := range paths {
		switch {
		case !h.facts.Has(path):
			lines = append(lines, path+" is missing")
		case slices.Contains(h.seen.BadKeys, path):
			lines = append(lines, path+" is damaged, or differs between the masters")
		default:
			lines = append(lines, path+" has changed")
		}
	}
	return lines
}

// badKeys lists the keys, certificates and kubeconfigs that a master must get again.
func (h *host) badKeys() []string {
	keys := filter(slices.Concat(render.SharedSecrets(), render.MasterSecrets()), func(path string) bool {
		return slices.Contains(h.seen.BadKeys, path) || !h.facts.Has(path) && path != render.SuperAdminConf
	})
	conf := []string{render.KubeletConf}
	return append(keys, h.damaged(conf, conf)...)
}
