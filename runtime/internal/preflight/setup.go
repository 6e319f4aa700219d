package preflight

import (
	"net/netip"
	"slices"
	"strings"

	"github.com/installer/installer/runtime/internal/distro"
)

// setup is the output of preflight-host.sh: what the host's owner, or an earlier cluster, has set up.
type setup struct {
	distribution distro.Distribution
	folders      []folder

	links, chains []string
	// rivals are the enabled units of other Kubernetes distributions.
	rivals []string

	// settings are the kernel's, by their path below /proc/sys.
	settings map[string]string
	// peerRoutes are the routes to peers, which are asked for only where reverse paths may be filtered strictly.
	peerRoutes []network

	rules       map[ruleSource][]string
	ruleFiles   map[ruleSource]string
	unreadRules []ruleSource
	// legacyIPTables says which kind the host's own iptables is. flannel and kube-proxy choose the same.
	legacyIPTables bool
	// flushers are the file and the commands by which nftables.service drops every table.
	flushers []string
}

// setupArgs is what preflight-host.sh is asked.
func (s *survey) setupArgs(h *subject) (args []string) {
	for _, path := range s.writtenFolders(h) {
		if holdsPrograms(path) {
			args = append(args, "program-folder="+path)
		} else {
			args = append(args, "folder="+path)
		}
	}
	if s.runs("netfilter") || s.runs("leftovers") {
		args = append(args, "chains="+leftoverChains())
	}
	const enoughPeers = 8
	for _, peer := range s.hosts[:min(len(s.hosts), enoughPeers)] {
		if peer != h && len(peer.NodeIP) > 0 && peer.NodeIP[0].Is4() {
			args = append(args, "peer="+peer.address())
		}
	}
	return args
}

// runs says whether the check's findings will be used.
func (s *survey) runs(check string) bool {
	return !s.ignores(check) && (s.only == nil || slices.Contains(s.only, check))
}

func (u *setup) add(key, first string, rest []string) {
	switch key {
	case "distribution":
		u.distribution = distro.Parse(append([]string{first}, rest...))
	case "folder":
		if len(rest) >= 2 {
			u.folders = append(u.folders, parseFolder(first, rest))
		}
	case "link":
		u.links = append(u.links, first)
	case "chain":
		u.chains = append(u.chains, first)
	case "rival":
		u.rivals = append(u.rivals, first)
	case "setting":
		u.settings[first] = strings.Join(rest, " ")
	case "way-to":
		if peer, err := netip.ParseAddr(first); err == nil && len(rest) == 1 {
			u.peerRoutes = append(u.peerRoutes, network{prefix: single(peer), device: rest[0]})
		}
	case "rule":
		u.rules[ruleSource(first)] = append(u.rules[ruleSource(first)], strings.Join(rest, " "))
	case "rules-file":
		u.ruleFiles[ruleSource(first)] = strings.Join(rest, " ")
	case "rules-unread":
		u.unreadRules = append(u.unreadRules, ruleSource(first))
	case "iptables-backend":
		u.legacyIPTables = first == "legacy"
	case "flushes":
		u.flushers = append(u.flushers, first)
	}
}

func newSetup() setup {
	return setup{settings: map[string]string{}, rules: map[ruleSource][]string{}, ruleFiles: map[ruleSource]string{}}
}
