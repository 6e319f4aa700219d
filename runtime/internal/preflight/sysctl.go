package preflight

import (
	"cmp"
	"fmt"
	"net/netip"
	"path"
	"slices"
	"strconv"
	"strings"
)

const (
	// mainSysctlFile is all that sysctl -p reads, and the last that sysctl --system does.
	mainSysctlFile = "/etc/sysctl.conf"
	// ourSysctlFile is the name of templates/host/sysctl.conf in /etc/sysctl.d.
	ourSysctlFile = "99-zz-installer.conf"
)

type sysctlFile struct {
	path  string
	lines []sysctlLine
}

// sysctlLine has no value if it only keeps patterns from matching its key.
type sysctlLine struct {
	file       string
	number     int64
	key, value string
}

func parseSysctlLine(file string, number int64, text string) sysctlLine {
	key, value, _ := strings.Cut(text, "=")
	// Dots and slashes differ only in the names of interfaces, which are matched with dots.
	key = strings.ReplaceAll(strings.Trim(key, "-/ "), "/", ".")
	value = strings.TrimSpace(value)
	if strings.ContainsAny(value, " #;") {
		value = value[:strings.IndexAny(value, " #;")]
	}
	return sysctlLine{file, number, key, value}
}

// neededSysctls lists the settings that must be 1, each by all the keys that write it.
func (s *survey) neededSysctls(h *subject) [][]string {
	needed := [][]string{
		{"net.ipv4.ip_forward", "net.ipv4.conf.all.forwarding"},
		// ip_forward sets this too. It decides for the bridge and the pods' devices, which are made later.
		{"net.ipv4.conf.default.forwarding"},
		{"net.ipv4.conf." + h.Interface + ".forwarding"},
		{"net.bridge.bridge-nf-call-iptables"},
	}
	if slices.ContainsFunc(h.NodeIP, netip.Addr.Is6) {
		needed = append(needed, []string{"net.ipv6.conf.all.forwarding"}, []string{"net.bridge.bridge-nf-call-ip6tables"})
	}
	if s.spec.Network.ProxyMode == "ipvs" || !h.Master && s.spec.API.VIPMode != "nftables" {
		needed = append(needed, []string{"net.ipv4.vs.conntrack"}, []string{"net.ipv4.vs.expire_nodest_conn"})
	}
	return slices.DeleteFunc(needed, func(keys []string) bool { return h.Traits.NFTablesOnly && strings.HasPrefix(keys[0], "net.bridge.") })
}

func judgeSysctl(s *survey, h *subject) []Finding {
	if !h.facts.read["sysctl"] {
		return unknown("the sysctl files could not be read")
	}
	needed := s.neededSysctls(h)
	main, folders := loadOrder(h.facts.sysctls, needed)
	var findings []Finding
	for _, load := range []struct {
		command string
		files   []sysctlFile
	}{{"sysctl -p", main}, {"sysctl --system or a reboot", folders}} {
		var lines []sysctlLine
		for _, keys := range needed {
			lines = append(lines, overriding(load.files, keys)...)
		}
		slices.SortFunc(lines, func(a, b sysctlLine) int { return cmp.Or(cmp.Compare(a.file, b.file), cmp.Compare(a.number, b.number)) })
		for _, line := range slices.Compact(lines) {
			findings = append(findings, warn(
				fmt.Sprintf("%s line %d sets %s to %s, and the cluster needs 1: %s would cut off this host's pods", line.file, line.number, line.key, line.value, load.command),
				"remove the line, or set it to 1")...)
		}
	}
	return findings
}

// loadOrder gives /etc/sysctl.conf, and the files of the sysctl.d folders in the order of their names. Ours is among
// them as the installer writes it, also on a host that is yet to get it.
func loadOrder(files []sysctlFile, needed [][]string) (main, folders []sysctlFile) {
	ours := sysctlFile{path: ourSysctlFile}
	for _, keys := range needed {
		ours.lines = append(ours.lines, sysctlLine{key: keys[0], value: "1"})
	}
	folders = append(folders, ours)
	for _, file := range files {
		// The probe lists the folders by precedence, and the first file of a name hides the others.
		hidden := slices.ContainsFunc(folders, func(f sysctlFile) bool { return path.Base(f.path) == path.Base(file.path) })
		if file.path == mainSysctlFile {
			main = append(main, file)
		} else if !hidden {
			folders = append(folders, file)
		}
	}
	slices.SortFunc(folders, func(a, b sysctlFile) int { return cmp.Compare(path.Base(a.path), path.Base(b.path)) })
	return main, folders
}

// overriding gives each file's last word on a setting, if that is not 1 and no later file says 1.
func overriding(files []sysctlFile, keys []string) (lines []sysctlLine) {
	// A pattern passes over the keys that any line names in full.
	named := map[string]bool{}
	for _, file := range files {
		for _, line := range file.lines {
			named[line.key] = true
		}
	}
	for _, file := range files {
		for _, line := range file.lines {
			// The kernel refuses a value that is no number.
			value, err := strconv.ParseInt(line.value, 0, 64)
			if err != nil || !slices.ContainsFunc(keys, func(key string) bool { return line.key == key || !named[key] && matchesSysctl(line.key, key) }) {
				continue
			}
			lines = slices.DeleteFunc(lines, func(earlier sysctlLine) bool { return value == 1 || earlier.file == line.file })
			if value != 1 {
				lines = append(lines, line)
			}
		}
	}
	return lines
}

func matchesSysctl(pattern, key string) bool {
	matches, err := path.Match(strings.ReplaceAll(pattern, ".", "/"), strings.ReplaceAll(key, ".", "/"))
	return err == nil && matches
}
