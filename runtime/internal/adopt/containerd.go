package adopt

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"github.com/installer/installer/runtime/internal/artifacts"
	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/refusal"
	"github.com/installer/installer/runtime/internal/render"
)

// The plugin that version 2 of the config has for the CRI, and the two that version 3 splits off it.
const oldCRI, imagesCRI, runtimeCRI = "io.containerd.grpc.v1.cri", "io.containerd.cri.v1.images", "io.containerd.cri.v1.runtime"

var release = regexp.MustCompile(`\d+\.\d+\.\d+`)

// readTOML gives a config of containerd with the names of version 3.
func readTOML(text []byte) (settings, error) {
	var t table
	err := toml.Unmarshal(text, &t)
	config, migrated := flatten(t), settings{}
	// In this order, an option as the site has spelt it comes after containerd's default, and wins as it does there.
	for _, path := range slices.Sorted(maps.Keys(config)) {
		keys, value := strings.Split(path, "\x00"), config[path]
		if t["version"] == int64(2) && len(keys) > 2 && keys[0] == "plugins" && keys[1] == oldCRI {
			keys, value = migrateCRI(keys[2:], value)
		}
		for _, option := range []string{"SystemdCgroup", "BinaryName"} {
			if strings.EqualFold(keys[len(keys)-1], option) {
				keys[len(keys)-1] = option
			}
		}
		migrated[pathOf(keys...)] = value
	}
	return migrated, err
}

// migrateCRI moves one setting as containerd 2 does when it reads an older file.
func migrateCRI(keys []string, value element) ([]string, element) {
	in := func(plugin string, keys ...string) []string { return append([]string{"plugins", plugin}, keys...) }
	among := func(names string) bool { return slices.Contains(strings.Fields(names), strings.Join(keys, ".")) }
	switch last := keys[len(keys)-1]; {
	case among("sandbox_image"):
		return in(imagesCRI, "pinned_images", "sandbox"), value
	case among("containerd.snapshotter containerd.disable_snapshot_annotations containerd.discard_unpacked_layers"):
		return in(imagesCRI, last), value
	case keys[0] == "registry", keys[0] == "image_decryption",
		among("max_concurrent_downloads image_pull_progress_timeout image_pull_with_sync_fs stats_collect_period"):
		return in(imagesCRI, keys...), value
	case keys[0] == "x509_key_pair_streaming", among("disable_tcp_service stream_server_address stream_server_port stream_idle_timeout enable_tls_streaming"):
		return in(oldCRI, keys...), value
	case among("cni.bin_dir"):
		return in(runtimeCRI, "cni", "bin_dirs"), []element{value}
	case last == "sandbox_mode":
		return append(in(runtimeCRI, keys[:len(keys)-1]...), "sandboxer"), value
	}
	return in(runtimeCRI, keys...), value
}

func runtimeOption(runtime, name string) string {
	return pathOf("plugins", runtimeCRI, "containerd", "runtimes", runtime, "options", name)
}

// checkCgroups refuses the other driver, since no container outlives a change of it.
func checkCgroups(d *draft, h *Host) {
	now, err := readTOML(h.Containerd.Settings)
	if err != nil || len(now) == 0 {
		d.refuse(refusal.Settings.On(h.Label(), "its containerd cannot read its own config").Fix("see on the host: containerd config dump"))
		return
	}
	runtime := cmp.Or(now.take("plugins", runtimeCRI, "containerd", "default_runtime_name"), "runc")
	if now[runtimeOption(runtime, "SystemdCgroup")] != true {
		d.refuse(otherCgroups(h, "containerd"))
	}
}

func otherCgroups(h *Host, program string) refusal.Reason {
	return refusal.Settings.On(h.Label(), "its %s does not use systemd's cgroups, and a change of that ends every container", program).
		Fix("drain the node, set SystemdCgroup = true and kubelet's cgroupDriver: systemd, and reboot it")
}

var setsProxy = regexp.MustCompile(`(?im)^\s*Environment\s*=.*\bhttps?_proxy=`)

// checkRuntimeUnit refuses a proxy that would go with the unit. One in a drop-in stays.
func checkRuntimeUnit(d *draft, h *Host) {
	if setsProxy.Match(h.Containerd.Unit) && d.spec.Proxy.HTTP == "" && d.spec.Proxy.HTTPS == "" {
		d.refuse(refusal.Settings.On(h.Label(), "its containerd.service names a proxy, which the installer's unit would lose").
			Fix("write it as spec.proxy in a Clusterfile, and name that with -f; or move it to a drop-in"))
	}
}

// readContainerd gives the settings in config.toml that are neither containerd's defaults nor the installer's to make, and its root.
func readContainerd(d *draft, h *Host) (settings, string) {
	lose := func(what string) {
		d.refuse(refusal.Settings.On(h.Label(), "its containerd has %s, which the installer's would lose", what).
			Fix("change that, or keep the hosts' own containerd: set spec.containerd.existing: true in a Clusterfile, and name that with -f"))
	}
	args := parseFlags(h.Containerd.Args)
	maps.DeleteFunc(args, func(_ string, values []string) bool { return slices.Equal(values, []string{render.ContainerdConfig}) })
	if len(args) > 0 {
		lose("the flags " + lists.Join(args.unlike(nil)))
	}
	config, err := readTOML(h.Files[render.ContainerdConfig])
	defaults, _ := readTOML(h.Containerd.Defaults) // Without them, every setting counts as the site's.
	if version, _ := config["version"].(int64); err != nil || version < 2 && config.nested()["plugins"] != nil {
		lose("a config.toml that is not of version 2 or later")
	}
	for _, key := range slices.Sorted(maps.Keys(config)) {
		// containerd 2 has neither, and would not find the containers that run.
		if shim := config[key]; strings.HasSuffix(key, "runtime_type") && (shim == "io.containerd.runc.v1" || shim == "io.containerd.runtime.v1.linux") {
			lose(fmt.Sprint("the runtime ", shim))
		}
	}
	config = config.without(defaults)
	delete(config, "version")
	delete(config, runtimeOption("runc", "SystemdCgroup"))
	// The installer brings its own runc, and a host that joins later has no other.
	if program, _ := config[runtimeOption("runc", "BinaryName")].(string); path.Base(program) == "runc" {
		delete(config, runtimeOption("runc", "BinaryName"))
	}
	config.take("plugins", imagesCRI, "pinned_images", "sandbox")
	if state := config.take("state"); state != "" && strings.TrimPrefix(path.Clean(state), "/var") != "/run/containerd" {
		lose("the state folder " + state)
	}
	imports, _ := config["imports"].([]element)
	imports = lists.Filter(imports, func(file element) bool { return file != render.ContainerdConfig })
	if config["imports"] = imports; len(imports) == 0 {
		delete(config, "imports")
	}
	hosts := pathOf("plugins", imagesCRI, "registry", "config_path")
	if config[hosts] == render.CertsDir {
		delete(config, hosts)
	}
	// containerd does not start with both these tables and a folder.
	if registry, _ := config.below("plugins", imagesCRI, "registry"); registry["mirrors"] != nil || hasTLS(registry) {
		config[hosts] = ""
	}
	return config, path.Clean(cmp.Or(config.take("root"), "/var/lib/containerd"))
}

func (s settings) below(keys ...string) (t table, exists bool) {
	t = s.nested()
	for _, key := range keys {
		t, exists = t[key].(table)
	}
	return t, exists
}

func hasTLS(registry table) bool {
	return slices.ContainsFunc(slices.Collect(maps.Keys(flatten(registry))), func(path string) bool { return strings.Contains(path, pathOf("", "tls", "")) })
}

// describeContainerd gives each host's config, for the pools. A containerd that others use too stays the site's.
func describeContainerd(d *draft) []settings {
	d.spec.Containerd.Config, d.spec.DataDirs.Containerd = "", ""
	for _, h := range d.hosts {
		checkCgroups(d, h)
		if tenants := h.Containerd.Tenants; len(tenants) > 0 && !d.spec.Containerd.Existing {
			d.spec.Containerd.Existing = true
			d.warn("%s: containerd also serves %s, so it stays the site's own everywhere, and a host that joins later needs one too", h.Label(), lists.Join(tenants))
		}
	}
	var configs []settings
	var roots []string
	for _, h := range d.hosts {
		config, root := settings{}, ""
		if !d.spec.Containerd.Existing {
			config, root = readContainerd(d, h)
			d.noteVersion(artifacts.ContainerdName, h.Containerd.Version)
			d.stays(h.OwnFiles...)
			checkRuntimeUnit(d, h)
		} else if artifacts.Older(h.Containerd.Version, "1.7.0") {
			d.refuse(refusal.Version.On(h.Label(), "its containerd is %s, and one that stays the site's own must be 1.7 or later", h.Containerd.Version).Fix("upgrade it"))
		}
		configs, roots = append(configs, config), append(roots, root)
	}
	d.spec.DataDirs.Containerd = d.same("containerd's root", roots)
	d.found("containerd: %s", lists.Join(lists.Union(lists.Map(d.hosts, func(h *Host) string { return h.Containerd.Version }))))
	return configs
}

func (s settings) toml() string {
	text, _ := toml.Marshal(s.nested()) // It was read from TOML.
	// The tables above a value need no line of their own.
	lines := lists.Filter(strings.Split(string(text), "\n"), func(line string) bool { return line != "" })
	var kept strings.Builder
	for i, line := range lines {
		if !strings.HasPrefix(line, "[") || strings.HasPrefix(line, "[[") || i+1 < len(lines) && !strings.HasPrefix(lines[i+1], "[") {
			kept.WriteString(line + "\n")
		}
	}
	return kept.String()
}
