package render

import (
	"fmt"
	"maps"
	"slices"

	"github.com/pelletier/go-toml/v2"

	"github.com/installer/installer/runtime/internal/checksum"
	"github.com/installer/installer/runtime/internal/snapshot"
)

const (
	// ContainerdConfig is the installer's own.
	ContainerdConfig = "/etc/containerd/config.toml"
	// containerdDropIns are others'. NVIDIA's tools add this very pattern to config.toml if it is not there. From 2.2 on it is
	// containerd's default too, but only for a host with no config.toml.
	containerdDropIns = "/etc/containerd/conf.d/*.toml"
)

// table is a TOML table, whose values only the user's file can give types to.
type table = map[string]any

// containerdConfig merges the cluster's settings over ours, and the pool's over those.
func (v view) containerdConfig() ([]byte, error) {
	config := table{}
	for _, text := range []string{string(expand("host/containerd.toml", v)), v.Spec.Containerd.Config, v.Pool().Containerd.Config} {
		var over table
		if err := toml.Unmarshal([]byte(text), &over); err != nil {
			return nil, fmt.Errorf("containerd.config: %w", err)
		}
		config = mergeTables(config, over)
	}
	imports, isList := config["imports"].([]any)
	if !isList && config["imports"] != nil {
		return nil, fmt.Errorf("containerd.config: imports must be a list, such as [%q]", containerdDropIns)
	}
	if !slices.Contains(imports, containerdDropIns) {
		config["imports"] = append(imports, containerdDropIns)
	}
	return toml.Marshal(config)
}

func mergeTables(base, over table) table {
	merged := maps.Clone(base)
	for key, value := range over {
		ours, bothTables := base[key].(table)
		if theirs, isTable := value.(table); bothTables && isTable {
			value = mergeTables(ours, theirs)
		}
		merged[key] = value
	}
	return merged
}

// SameLayout writes a config.toml as the installer would write the same settings, or gives nil for one that is not TOML.
// NVIDIA's tools save the file again in a layout of their own, also when they change nothing in it.
func SameLayout(config []byte) []byte {
	var settings table
	if toml.Unmarshal(config, &settings) != nil {
		return nil
	}
	text, _ := toml.Marshal(settings) // It was just read from TOML.
	return text
}

// ContainerdSettings reads config.toml or a drop-in. One that is not TOML has none.
func ContainerdSettings(file []byte) snapshot.Settings {
	var config table
	if toml.Unmarshal(file, &config) != nil {
		return nil
	}
	flat, settings := values{}, snapshot.Settings{}
	flat.add("", config)
	for path, value := range flat {
		settings[path[1:]] = checksum.Of([]byte(value))
	}
	return settings
}
