package adopt

import (
	"maps"
	"slices"
	"strings"

	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/render"
)

// This file warns of settings that work today, and would do harm when a host joins or leaves.

// warnOfOwnAddress is for a role that has one host, whose flags no other's can contradict.
func warnOfOwnAddress(d *draft, h *Host, program render.Program, given flags) {
	own := h.ip().String()
	isOwn := func(word string) bool { return word == own || strings.HasPrefix(word, own+":") && h.ip().Is4() }
	for _, arg := range given.arguments() {
		listens := strings.Contains(arg.Name, "address") || strings.HasPrefix(arg.Name, "listen-")
		if listens && slices.ContainsFunc(strings.FieldsFunc(arg.Value, func(r rune) bool { return strings.ContainsRune(",/[]", r) }), isOwn) {
			d.warn("%s has the address of %s in --%s, and so would that of a host that joins later; first change it in the file, such as to 0.0.0.0", program, h.Name(), arg.Name)
		}
	}
}

// warnOfRuntimeFiles names what containerd's shared settings expect on every host.
func warnOfRuntimeFiles(d *draft, config settings) {
	var files []string
	for _, key := range slices.Sorted(maps.Keys(config)) {
		switch key[strings.LastIndex(key, "\x00")+1:] {
		case "BinaryName", "runtime_path", "base_runtime_spec", "bin_dir", "bin_dirs", "conf_template", "ca_file", "cert_file", "key_file":
			values, _ := config[key].([]element)
			for _, value := range append(values, config[key]) {
				if file, _ := value.(string); file != "" && file != "/opt/cni/bin" {
					files = append(files, file)
				}
			}
		}
	}
	if len(files) > 0 {
		d.warn("containerd's config names %s, which a host that joins later must have too; a before-install hook can place it", lists.Join(lists.Union(files)))
	}
}

// warnOfDataDirs names the folders that may hold more than their program's data, such as the root of a disk.
func warnOfDataDirs(d *draft) {
	dirs := d.File.Spec.DataDirs
	for _, own := range [][2]string{{"containerd", dirs.Containerd}, {"kubelet", dirs.Kubelet}, {"etcd", dirs.Etcd}} {
		if program, dir := own[0], own[1]; !strings.Contains(dir, program) {
			d.warn("%s keeps its data in %s, and delete and reset erase everything in that folder; move whatever else is in it", program, dir)
		}
	}
}
