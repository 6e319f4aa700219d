// Package preflight finds what would stop hosts from becoming part of a cluster, and leaves them as they were.
//
// gather.go asks the hosts; the judge functions are pure and decide what the answers mean.
package preflight

import (
	"bytes"
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/pkg/remote"
	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/render"
	"github.com/installer/installer/runtime/internal/snapshot"
)

// Shell runs a command as root on one host.
type Shell interface {
	Run(context.Context, remote.Command) error
}

// Host is one machine of the cluster.
type Host struct {
	// Label names the host in findings: "m1 (192.0.2.11)".
	Label string
	Name  string
	// NodeIP has the primary address first. Reachability is tested on that one.
	NodeIP []netip.Addr
	// Interface holds NodeIP.
	Interface string
	Master    bool
	Pool      string
	Traits    snapshot.Traits
	// Record lists what the installer owns there, or will.
	Record record.Host
	// Examine asks for this host to be checked. Others are only peers, for reachability and duplicates.
	Examine bool
	// Adopted says that it has been a member that kept a package of containerd, which does not run.
	Adopted bool
	// Claimed says that the installer has begun to install the host, so what it puts there is no fault.
	Claimed                bool
	MachineID, ProductUUID string
	// Shell may be nil for a peer that is down.
	Shell Shell
}

// Severity says how much a finding matters. Only Fail blocks.
type Severity string

// The severities.
const (
	Fail    Severity = "fail"
	Warn    Severity = "warn"
	Unknown Severity = "unknown"
)

// Finding is one problem on one host.
type Finding struct {
	// Host is the Label of an examined host.
	Host     string   `json:"host"`
	Check    string   `json:"check"`
	Severity Severity `json:"severity"`
	Message  string   `json:"message"`
	Remedy   string   `json:"remedy,omitempty"`
}

// Run checks the hosts, at most concurrency at a time and with at most three commands each, one after another.
// Findings come in the order of hosts, then of checks.
func Run(ctx context.Context, cluster *clusterfile.Cluster, hosts []Host, concurrency int) []Finding {
	s := newSurvey(cluster, hosts)
	s.gather(ctx, max(concurrency, 1))
	return s.judge(checks()...)
}

// survey is all that is known about a cluster's hosts.
type survey struct {
	spec     clusterfile.Spec
	hosts    []*subject
	timeouts timeouts
	// only, if set, names the checks that are to run.
	only []string
	// ownVolumePlugins says that the controller manager is given another folder for them.
	ownVolumePlugins bool
	// usualMTU remembers the answer of usualMTUHost.
	usualMTU *subject
	// These spare each host a search of all the others. offLink and missed remember the answers of hostsOffLink and missedBy.
	byMachineID, byProductUUID twins
	offLink                    map[string][]*subject
	missed                     map[string][]string
}

// subject is a host and its answers.
type subject struct {
	Host
	// place is its index among the survey's hosts.
	place   int
	kubelet render.KubeletSettings
	// facts is nil if the host was not asked, or if err says why it did not answer.
	facts *facts
	err   error
	// trials are those that this host makes, and concerns those that are reported under its name.
	trials, concerns []*trial
	// after is what became of the listeners, or nil if they could not be stopped.
	after *aftermath
}

func newSurvey(cluster *clusterfile.Cluster, hosts []Host) *survey {
	s := &survey{spec: cluster.Spec, timeouts: timeouts{command: time.Minute, stop: 10 * time.Second, listeners: time.Minute}}
	config, _ := cluster.Merge([]byte("kind: ClusterConfiguration"))
	s.ownVolumePlugins = bytes.Contains(config, []byte("flex-volume-plugin-dir"))
	kubelets := map[string]render.KubeletSettings{}
	for _, h := range hosts {
		if _, read := kubelets[h.Pool]; !read {
			kubelets[h.Pool], _ = render.ReadKubeletSettings(cluster, h.Pool) // A bad document is for validation to report.
		}
		s.hosts = append(s.hosts, &subject{Host: h, place: len(s.hosts), kubelet: kubelets[h.Pool]})
	}
	s.byMachineID = twinsBy(s.hosts, func(h *subject) string { return h.MachineID })
	s.byProductUUID = twinsBy(s.hosts, func(h *subject) string { return h.ProductUUID })
	s.offLink, s.missed = map[string][]*subject{}, map[string][]string{}
	return s
}

type check struct {
	name  string
	judge func(*survey, *subject) []Finding
}

func checks() []check {
	return []check{
		{"cpu", judgeCPU},
		{"memory", judgeMemory},
		{"disk", judgeDisk},
		{"disk", judgeFolders},
		{"programs", judgePrograms},
		{"kernel", judgeKernel},
		{"sysctl", judgeSysctl},
		{"sysctl", judgeLiveSysctls},
		{"cgroups", judgeCgroups},
		{"swap", judgeSwap},
		{"clock", judgeClock},
		{"identity", judgeIdentity},
		{"ports", judgePorts},
		{"reachability", judgeReachability},
		{"mtu", judgeMTU},
		{"routes", judgeRoutes},
		{"leftovers", judgeLeftovers},
		{"resolver", judgeResolver},
		{"proxy", judgeProxy},
		{"firewall", judgeFirewall},
		{"netfilter", judgeNetfilter},
		{"flannel", judgeFlannel},
		{"selinux", judgeSELinux},
		{"runtime", judgeRuntime},
	}
}

func (s *survey) judge(checks ...check) []Finding {
	var all []Finding
	for _, h := range s.hosts {
		if !h.Examine {
			continue
		}
		add := func(check string, findings []Finding) {
			for _, f := range findings {
				f.Host, f.Check = h.Label, check
				f.Message, f.Remedy = remote.Clean(f.Message), remote.Clean(f.Remedy)
				all = append(all, f)
			}
		}
		if h.facts == nil {
			add("programs", s.judgeSilence(h))
		}
		for _, c := range checks {
			if !s.ignores(c.name) && (h.facts != nil || c.name == "identity") {
				add(c.name, c.judge(s, h))
			}
		}
	}
	return all
}

// judgeSilence keeps a host that was never checked from passing as sound.
func (s *survey) judgeSilence(h *subject) []Finding {
	message := fmt.Sprintf("the checks could not run: %v", h.err)
	if s.ignores("programs") {
		return unknown(message)
	}
	return fail(message, "see that the host is up and runs sh as root")
}

func fail(message, remedy string) []Finding {
	return []Finding{{Severity: Fail, Message: message, Remedy: remedy + ", then run the same command again"}}
}

func warn(message, remedy string) []Finding {
	return []Finding{{Severity: Warn, Message: message, Remedy: remedy}}
}

func unknown(message string) []Finding {
	return []Finding{{Severity: Unknown, Message: message}}
}

// list joins the items, each of them once.
func list[T any](items []T) string {
	var words []string
	for _, item := range items {
		if word := fmt.Sprint(item); !slices.Contains(words, word) {
			words = append(words, word)
		}
	}
	return strings.Join(words, ", ")
}

const mostNamed = 5

// few is list for items that grow with the cluster.
func few(items []string) string { return firstOf(items, len(items)) }

// firstOf is few for the first items of so many.
func firstOf(items []string, total int) string {
	if total <= mostNamed {
		return list(items)
	}
	return fmt.Sprintf("%s and %d more", list(items[:mostNamed]), total-mostNamed)
}

// fewBesides is few for the labels of these hosts, which are in the survey's order, without h.
func fewBesides(hosts []*subject, h *subject) string {
	total := len(hosts)
	if _, among := slices.BinarySearchFunc(hosts, h, func(a, b *subject) int { return a.place - b.place }); among {
		total--
	}
	first := lists.Filter(hosts[:min(len(hosts), mostNamed+1)], func(other *subject) bool { return other != h })
	return firstOf(lists.Map(first, func(other *subject) string { return other.Label }), total)
}
