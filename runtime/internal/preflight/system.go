package preflight

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/lists"
)

func neededPrograms() []string {
	return []string{
		"systemctl", "sha256sum", "base64", "timeout", "head", "stat", "readlink", "mktemp", "sync", "cp",
		"grep", "sed", "awk", "tar", "gzip", "getent", "flock", "mount", "umount", "losetup", "nsenter", "unshare", "ip",
	}
}

func judgePrograms(s *survey, h *subject) []Finding {
	var findings []Finding
	if !h.facts.systemd {
		findings = fail("systemd is not running as process 1", "boot the host with systemd")
	}
	lacks := func(program string) bool { return slices.Contains(h.facts.lacks, program) }
	missing := slices.DeleteFunc(neededPrograms(), func(program string) bool { return !lacks(program) })
	// iptables serves too, but every distribution has nft, and needs no further module for it.
	if lacks("nft") && (h.Traits.NFTablesOnly || lacks("iptables")) {
		missing = append(missing, "nft")
	}
	mustLoad := slices.ContainsFunc(s.kernelNeeds(h), func(n kernelNeed) bool { return n.state(h.facts) == loadable })
	if mustLoad && lacks("modprobe") {
		missing = append(missing, "modprobe")
	}
	if lacks("bash") && !h.Claimed && len(s.hosts) > 1 {
		findings = append(findings, warn("lacks bash, without which its connections to other hosts cannot be tested", h.facts.distribution.InstallPrograms("bash"))...)
	}
	if len(missing) > 0 {
		findings = append(findings, fail("lacks programs that the install needs: "+list(missing), h.facts.distribution.InstallPrograms(missing...))...)
	}
	return findings
}

// kernelNeed is met by any one of its modules.
type kernelNeed struct {
	modules []string
	user    string
}

// state is that of the best module, and empty for unknown.
func (n kernelNeed) state(f *facts) featureState {
	ranking := []featureState{present, loadable, "", blocked, absent}
	best := len(ranking) - 1
	for _, module := range n.modules {
		rank := slices.Index(ranking, f.features[module])
		if rank < 0 {
			rank = slices.Index(ranking, "")
		}
		best = min(best, rank)
	}
	return ranking[best]
}

func (s *survey) kernelNeeds(h *subject) []kernelNeed {
	needs := []kernelNeed{
		{[]string{"overlay"}, "containerd"},
		{[]string{"nf_conntrack"}, "kube-proxy"},
	}
	if h.Traits.NFTablesOnly {
		needs = append(needs, kernelNeed{[]string{"nf_tables"}, "a host without iptables' modules"})
	} else {
		needs = append(needs, kernelNeed{[]string{"br_netfilter"}, "the pod network"})
	}
	if backend := s.spec.Network.FlannelInUse().Backend; backend == clusterfile.VXLAN || backend == clusterfile.WireGuard {
		needs = append(needs, kernelNeed{[]string{string(backend)}, "flannel"})
	}
	modules := map[string][]string{"ipvs": {"ip_vs"}, "nftables": {"nf_tables"}, "auto": {"ip_vs", "nf_tables"}}
	if mode := string(s.spec.Network.ProxyMode); modules[mode] != nil {
		needs = append(needs, kernelNeed{modules[mode], "network.proxyMode " + mode})
	}
	if mode := string(s.spec.API.VIPMode); modules[mode] != nil && !h.Master {
		needs = append(needs, kernelNeed{modules[mode], "api.vipMode " + mode})
	}
	return needs
}

// release is the first two numbers of a version.
type release [2]int

func parseRelease(text string) (r release, ok bool) {
	_, err := fmt.Sscanf(strings.TrimPrefix(text, "v"), "%d.%d", &r[0], &r[1])
	return r, err == nil
}

func (r release) before(major, minor int) bool { return slices.Compare(r[:], []int{major, minor}) < 0 }

func judgeKernel(s *survey, h *subject) []Finding {
	findings := s.judgeKernelVersion(h.facts.kernel)
	if r, ok := parseRelease(h.facts.kernel); ok && r.before(5, 13) && h.Traits.NFTablesOnly && s.spec.Network.ProxyMode != clusterfile.NoProxy {
		findings = fail(fmt.Sprintf("kernel %s lacks br_netfilter or iptables' modules, and is older than 5.13, which kube-proxy needs in order to do without", h.facts.kernel),
			h.facts.distribution.InstallModules(h.facts.kernel))
	}
	for _, need := range s.kernelNeeds(h) {
		what := fmt.Sprintf("%s, which %s needs", strings.Join(need.modules, " or "), need.user)
		switch need.state(h.facts) {
		case present, loadable:
		case absent:
			findings = append(findings, fail("the kernel lacks "+what, h.facts.distribution.InstallModules(h.facts.kernel))...)
		case blocked:
			findings = append(findings, fail("the host forbids loading "+what, "remove its install line from /etc/modprobe.d, or load it before kernel.modules_disabled is set")...)
		default:
			findings = append(findings, unknown("cannot tell without loading a module whether the kernel has "+what)...)
		}
	}
	if s.usesIPv6(h) && h.facts.features["ipv6"] == absent {
		findings = append(findings, fail("IPv6 is turned off, and the cluster uses it",
			"set net.ipv6.conf.all.disable_ipv6 and net.ipv6.conf.default.disable_ipv6 to 0, and boot without ipv6.disable=1")...)
	}
	return findings
}

func (s *survey) judgeKernelVersion(version string) []Finding {
	r, ok := parseRelease(version)
	switch {
	case !ok:
		return unknown("cannot read the kernel's version")
	case s.spec.Network.ProxyMode == "nftables" && r.before(5, 13):
		return fail(fmt.Sprintf("kernel %s is older than 5.13, which network.proxyMode nftables needs", version), "boot a newer kernel or use proxyMode iptables")
	case r.before(4, 18):
		return fail(fmt.Sprintf("kernel %s is older than 4.18", version), "boot kernel 5.10 or later")
	case r.before(5, 4):
		return warn(fmt.Sprintf("kernel %s is older than 5.4, the oldest that Kubernetes supports", version),
			"boot kernel 5.10 or later")
	}
	return nil
}

func (s *survey) usesIPv6(h *subject) bool {
	return slices.ContainsFunc(h.NodeIP, netip.Addr.Is6) ||
		slices.ContainsFunc(subnets(s.spec), func(p netip.Prefix) bool { return p.Addr().Is6() })
}

func judgeCgroups(s *survey, h *subject) []Finding {
	var findings []Finding
	needed := []string{"cpu", "cpuset", "memory", "pids"}
	switch h.facts.cgroups {
	case 1:
		needed = append(needed, "cpuacct", "devices", "freezer")
		findings = s.judgeCgroupV1(h)
	case 2:
	default:
		return unknown("cannot tell the cgroup version")
	}
	missing := slices.DeleteFunc(needed, func(name string) bool { return slices.Contains(h.facts.controllers, name) })
	if len(missing) > 0 {
		findings = append(findings, fail("lacks cgroup controllers that kubelet needs: "+list(missing),
			"enable them on the kernel's command line (cgroup_enable=NAME, and no cgroup_disable) and reboot")...)
	}
	return findings
}

func (s *survey) judgeCgroupV1(h *subject) []Finding {
	strict := !release{s.spec.Kubernetes.Major, s.spec.Kubernetes.Minor}.before(1, 35)
	kubeletRefuses := strict
	if h.kubelet.FailCgroupV1 != nil {
		kubeletRefuses = *h.kubelet.FailCgroupV1
	}
	var steps []string
	if kubeletRefuses {
		steps = append(steps, "set failCgroupV1: false in a KubeletConfiguration")
	}
	if strict && !s.waives("SystemVerification") {
		steps = append(steps, "add SystemVerification to spec.preflight.ignore")
	}
	if len(steps) == 0 {
		return nil
	}
	return fail(fmt.Sprintf("uses cgroup v1, on which Kubernetes %d.%d refuses to run", s.spec.Kubernetes.Major, s.spec.Kubernetes.Minor),
		"boot with systemd.unified_cgroup_hierarchy=1, or "+strings.Join(steps, " and "))
}

// twins has the hosts by an ID that should be one machine's alone.
type twins map[string][]*subject

func twinsBy(hosts []*subject, id func(*subject) string) twins {
	return lists.GroupBy(hosts, func(h *subject) string { return strings.ToLower(id(h)) })
}

// besides names the other hosts with this host's ID.
func (t twins) besides(h *subject, id string) string {
	if id == "" {
		return ""
	}
	return fewBesides(t[strings.ToLower(id)], h)
}

func judgeIdentity(s *survey, h *subject) []Finding {
	var findings []Finding
	if h.MachineID == "" {
		findings = unknown("has no machine ID to compare")
	}
	if others := s.byMachineID.besides(h, h.MachineID); others != "" {
		findings = append(findings, fail("has the same machine ID as "+others,
			"on each clone, remove /etc/machine-id and /var/lib/dbus/machine-id, run systemd-machine-id-setup and reboot")...)
	}
	if others := s.byProductUUID.besides(h, h.ProductUUID); others != "" {
		findings = append(findings, fail("has the same product UUID as "+others,
			"give each machine its own UUID in the hypervisor or firmware, or add identity to spec.preflight.ignore")...)
	}
	return findings
}

func judgeRuntime(s *survey, h *subject) []Finding {
	if s.spec.Containerd.Existing {
		return judgeExistingContainerd(h.facts, release{s.spec.Kubernetes.Major, s.spec.Kubernetes.Minor})
	}
	if h.Claimed || len(h.facts.runtimes) == 0 || h.Adopted && slices.Equal(h.facts.runtimes, []string{"containerd"}) {
		return nil
	}
	remedy := "uninstall it"
	if !slices.Equal(h.facts.runtimes, []string{"CRI-O"}) {
		remedy = "set spec.containerd.existing: true to use the host's containerd, or uninstall it"
	}
	return fail(fmt.Sprintf("already has a container runtime (%s), which the installer never replaces", list(h.facts.runtimes)), remedy)
}

func judgeExistingContainerd(f *facts, kubernetes release) []Finding {
	if slices.Contains(f.lacks, "ctr") {
		return fail("spec.containerd.existing is set, but ctr is not on root's PATH", "install containerd with its ctr, or unset spec.containerd.existing")
	}
	if f.containerd == "" {
		return fail("spec.containerd.existing is set, but no containerd answers at /run/containerd/containerd.sock", "start it with systemctl enable --now containerd")
	}
	var findings []Finding
	if r, ok := parseRelease(f.containerd); !ok {
		findings = unknown(fmt.Sprintf("cannot make sense of containerd's version %q", f.containerd))
	} else if r.before(1, 7) {
		findings = fail(fmt.Sprintf("containerd %s is older than 1.7", f.containerd), "upgrade containerd")
	} else if r.before(2, 0) && !kubernetes.before(1, 38) {
		// It lacks the CRI call RuntimeConfig. 1.38.0-rc.0 still does without, and says that 1.38 will not.
		findings = warn(fmt.Sprintf("Kubernetes has announced that 1.38 ends its support for containerd %s", f.containerd), "upgrade containerd to 2.x")
	}
	switch f.cri {
	case "yes":
	case "no":
		findings = append(findings, fail("containerd's CRI plugin is not running", `take "cri" out of disabled_plugins in its config.toml and restart containerd`)...)
	default:
		findings = append(findings, unknown("cannot list containerd's plugins")...)
	}
	switch f.systemdCgroup {
	case "yes":
	case "no":
		findings = append(findings, fail("containerd does not use systemd's cgroups", "set SystemdCgroup = true in the runc options of its config.toml and restart containerd")...)
	default:
		findings = append(findings, unknown("cannot read containerd's configuration to see whether SystemdCgroup is true")...)
	}
	return findings
}
