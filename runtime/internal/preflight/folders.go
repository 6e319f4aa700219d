package preflight

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/installer/installer/runtime/internal/lists"
)

const (
	// programsNeed is less than any host's programs take, so that no host with room is refused.
	programsNeed = 128 * mib
	// volumePlugins is mounted by the controller manager before Kubernetes 1.36. kubelet does without it.
	volumePlugins = "/usr/libexec/kubernetes"
)

type folderState string

const (
	notAFolder folderState = "no-folder"
	unwritable folderState = "unwritable"
)

// folder is one that the installer writes to, judged by the nearest thing that exists on the way to it.
type folder struct {
	path, nearest string
	state         folderState
	mountPoint    string
	options       []string
	total, free   size
}

func parseFolder(path string, words []string) folder {
	f := folder{path: path, nearest: words[0], state: folderState(words[1])}
	if len(words) >= 4 {
		f.mountPoint, f.options = words[2], strings.Split(words[3], ",")
	}
	if len(words) == 7 {
		block := size(count(words[4]))
		f.total, f.free = block*size(count(words[5])), block*size(count(words[6]))
	}
	return f
}

func holdsPrograms(folder string) bool { return path.Base(folder) == "bin" }

// writtenFolders are those that the host's record leads to, less the data folders, which judgeDisk has.
func (s *survey) writtenFolders(h *subject) []string {
	spared := append(lists.Map(dataDirs(s.spec, h.Master), func(d dataDir) string { return d.path }), "/opt/containerd")
	if !h.Master || s.spec.Kubernetes.Minor >= 36 || s.ownVolumePlugins {
		spared = append(spared, volumePlugins)
	}
	all := lists.Union(lists.Map(h.Record.Files, path.Dir), h.Record.Contents, []string{"/etc", "/etc/installer"})
	return lists.Filter(all, func(folder string) bool { return !slices.Contains(spared, folder) })
}

// problem is empty for a folder that serves.
func (f folder) problem() (cause, remedy string) {
	switch {
	case f.state == notAFolder:
		return f.nearest + " is a file, or a link that leads nowhere", "make it a folder"
	case f.state == unwritable && slices.Contains(f.options, "ro"):
		return f.mountPoint + " is mounted read-only", "mount it read-write, or mount a writable folder there"
	case f.state == unwritable:
		return "not even root may change " + f.nearest, "if lsattr -d shows it to be immutable, run chattr -i " + f.nearest
	case slices.Contains(f.options, "noexec"):
		return f.mountPoint + " is mounted with noexec, and programs must run from there", "mount it without noexec, or mount another folder there"
	case f.total > 0 && f.free < programsNeed:
		return fmt.Sprintf("%s has %s free, which is too little for the programs", f.mountPoint, f.free), "free some space there"
	}
	return "", ""
}

// judgeFolders gives one finding for each cause.
func judgeFolders(_ *survey, h *subject) []Finding {
	if !h.facts.read["folders"] {
		return unknown("cannot tell whether the installer's folders can be written")
	}
	var causes []string
	paths, remedies := map[string][]string{}, map[string]string{}
	for _, f := range h.facts.folders {
		cause, remedy := f.problem()
		if cause == "" {
			continue
		}
		if paths[cause] == nil {
			causes = append(causes, cause)
		}
		paths[cause], remedies[cause] = append(paths[cause], f.path), remedy
	}
	report := fail
	if h.Claimed {
		report = warn // It may have all that it needs. An upgrade asks again.
	}
	var findings []Finding
	for _, cause := range causes {
		findings = append(findings, report(fmt.Sprintf("cannot install into %s: %s", few(paths[cause]), cause), remedies[cause])...)
	}
	return findings
}
