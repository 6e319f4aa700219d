package preflight

import (
	"fmt"
	"time"

	"github.com/installer/installer/pkg/clusterfile"
)

const (
	// The masters' floors are kubeadm's.
	masterCPUs   = 2
	masterMemory = 1700 * mib
	workerMemory = 512 * mib

	// kubelet starts to evict pods below this share of free space.
	evictionShare = 0.15

	// Certificates are backdated by twice failSkew, which covers two hosts that are off in opposite ways.
	warnSkew = 30 * time.Second
	failSkew = 5 * time.Minute
)

func judgeCPU(s *survey, h *subject) []Finding {
	switch {
	case !h.Master || s.waives("NumCPU"):
	case h.facts.cpus == 0:
		return unknown("cannot count the CPUs")
	case h.facts.cpus < masterCPUs:
		return fail(fmt.Sprintf("has %d CPU, and a master needs %d", h.facts.cpus, masterCPUs), "give the host more CPUs")
	}
	return nil
}

func judgeMemory(s *survey, h *subject) []Finding {
	role, need := "worker", workerMemory
	if h.Master {
		role, need = "master", masterMemory
	}
	switch {
	case s.waives("Mem"):
	case h.facts.memory == 0:
		return unknown("cannot read the size of the memory")
	case h.facts.memory < need:
		return fail(fmt.Sprintf("has %s of memory, and a %s needs %s", h.facts.memory, role, need), "give the host more memory")
	}
	return nil
}

type dataDir struct {
	name, path string
	// need is enough to install, with no room for workloads.
	need size
	// watched says that kubelet evicts pods when this folder's disk fills.
	watched bool
}

func dataDirs(spec clusterfile.Spec, master bool) []dataDir {
	dirs := []dataDir{
		{"containerd", spec.DataDirs.Containerd, gib, true},
		{"kubelet", spec.DataDirs.Kubelet, 256 * mib, true},
		{"installer", spec.DataDirs.Installer, 512 * mib, false},
	}
	return append(dirs, needsOfEtcd(spec, master).dirs...)
}

func judgeDisk(s *survey, h *subject) []Finding {
	type fileSystem struct {
		disk
		paths   []string
		need    size
		watched bool
	}
	var findings []Finding
	var order []*fileSystem
	byDevice := map[string]*fileSystem{}
	for _, dir := range dataDirs(s.spec, h.Master) {
		d := h.facts.disks[dir.name]
		if d.total == 0 {
			findings = append(findings, unknown("cannot measure the free space for "+dir.path)...)
			continue
		}
		if d.readOnly {
			findings = append(findings, fail(dir.path+" is on a read-only file system", "mount it read-write or change spec.dataDirs."+dir.name)...)
			continue
		}
		fs := byDevice[d.device]
		if fs == nil {
			fs = &fileSystem{disk: d}
			byDevice[d.device], order = fs, append(order, fs)
		}
		fs.paths, fs.need, fs.watched = append(fs.paths, dir.path), fs.need+dir.need, fs.watched || dir.watched
	}
	const remedy = "free some space or point spec.dataDirs at a larger disk"
	for _, fs := range order {
		has := fmt.Sprintf("the file system that holds %s has %s free", list(fs.paths), fs.free)
		if fs.free < fs.need && !h.Claimed {
			findings = append(findings, fail(fmt.Sprintf("%s, and the install needs %s", has, fs.need), remedy)...)
		} else if fs.watched && fs.free < fs.total*evictionShare {
			findings = append(findings, warn(fmt.Sprintf("%s of %s, and by default kubelet evicts pods below 15%%", has, fs.total), remedy)...)
		}
	}
	return findings
}

func judgeSwap(s *survey, h *subject) []Finding {
	if h.kubelet.FailSwapOn != nil && !*h.kubelet.FailSwapOn {
		return nil
	}
	if !h.facts.read["swap"] {
		return unknown("cannot tell whether swap is on")
	}
	var names []string
	var used size
	for _, area := range h.facts.swaps {
		names, used = append(names, area.name), used+area.used
	}
	const keep = "set failSwapOn: false in a KubeletConfiguration to keep swap"
	switch {
	case len(names) == 0:
		return nil
	case h.facts.available > 0 && used > h.facts.available:
		return fail(fmt.Sprintf("swap cannot be turned off: %s of it is in use, and only %s of memory is free", used, h.facts.available),
			"stop some programs, or "+keep)
	default:
		return warn(fmt.Sprintf("swap is on (%s), and the installer will turn it off", few(names)), keep)
	}
}

func judgeClock(_ *survey, h *subject) []Finding {
	f := h.facts
	if f.clock.IsZero() {
		return unknown("cannot read the clock")
	}
	// Only what the round trip cannot explain counts as skew.
	skew, side := f.clock.Sub(f.answered), "ahead of"
	if behind := f.asked.Sub(f.clock); behind > skew {
		skew, side = behind, "behind"
	}
	message := fmt.Sprintf("clock skew: this host is %s %s the machine that runs the installer", skew.Round(time.Second), side)
	const remedy = "set whichever clock is wrong, best with NTP"
	switch {
	case skew > failSkew:
		return fail(message+", so new certificates may be rejected", remedy)
	case skew > warnSkew:
		return warn(message, remedy)
	case f.answered.Sub(f.asked) > warnSkew:
		return unknown("the host answered too slowly to measure its clock skew")
	}
	return nil
}
