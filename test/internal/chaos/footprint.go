package chaos

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// footprint is what a refused command must leave as it is, in parts. A part that could not be read is missing.
type footprint map[Host]map[string]string

// The parts that belong to no host.
const (
	nodesPart   Host = "the Nodes"
	membersPart Host = "etcd"
)

const absent = "absent"

// fingerprint changes with a file's content. It reads no program, and follows no link.
func fingerprint(file string) string {
	info, err := os.Lstat(file)
	if err != nil {
		return absent
	}
	if target, err := os.Readlink(file); err == nil {
		return "a link to " + target
	}
	if info.Size() > 1<<20 {
		return fmt.Sprintf("%d bytes of %s", info.Size(), info.ModTime())
	}
	content, _ := os.ReadFile(file) // One that has just gone differs anyway.
	return fmt.Sprintf("%d bytes with the sum %.6x", len(content), sha256.Sum256(content))
}

func (i inspector) footprint(ctx context.Context) footprint {
	f := footprint{operatorSide: {"Clusterfile": fingerprint(i.home("Clusterfile"))}}
	for _, h := range allHosts() {
		f[h] = i.filesOf(h)
	}
	nodes, _, err := i.nodes(ctx)
	if err != nil {
		return f
	}
	f[nodesPart] = map[string]string{}
	for _, n := range nodes {
		f[nodesPart][n.Metadata.Name] = fmt.Sprintf("%s with cordon=%t", n.Metadata.UID, n.Spec.Unschedulable)
		if !n.isMaster() || f[membersPart] != nil {
			continue
		}
		if members, err := i.members(ctx, n.host()); err == nil {
			f[membersPart] = map[string]string{}
			for _, m := range members {
				f[membersPart][m.ID] = fmt.Sprint("learner=", m.IsLearner)
			}
		}
	}
	return f
}

func (i inspector) filesOf(h Host) map[string]string {
	files := map[string]string{}
	for _, root := range []string{
		"/etc/installer", "/etc/kubernetes", "/etc/containerd", "/etc/systemd/system", "/usr/local/bin", "/opt/cni", "/var/lib/kubelet/config.yaml",
		"/etc/cni", "/etc/sysctl.d", "/etc/modules-load.d", "/var/lib/installer/previous", "/var/lib/installer/set-aside",
	} {
		top := i.file(h, root)
		_ = filepath.WalkDir(top, func(path string, entry fs.DirEntry, _ error) error {
			if entry != nil && !entry.IsDir() {
				files[root+strings.TrimPrefix(path, top)] = fingerprint(path)
			}
			return nil
		})
	}
	return files
}

// changes lists the differences in the parts that both have.
func (before footprint) changes(after footprint) (changes []string) {
	for part, was := range before {
		now, known := after[part]
		names := slices.Concat(slices.Collect(maps.Keys(was)), slices.Collect(maps.Keys(now)))
		slices.Sort(names)
		for _, name := range slices.Compact(names) {
			if known && was[name] != now[name] {
				changes = append(changes, fmt.Sprintf("%s: %s was %q, and is %q", part, name, was[name], now[name]))
			}
		}
	}
	slices.Sort(changes)
	return changes
}
