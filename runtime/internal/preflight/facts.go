package preflight

import (
	"errors"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/installer/installer/runtime/internal/firewall"
)

// facts is the output of preflight-probe.sh. A zero value means that the fact could not be read.
type facts struct {
	// read names the lists that were read whole, so that being empty means something.
	read map[string]bool
	setup

	// clock is the host's time at some moment between asked and answered, which are ours.
	clock, asked, answered time.Time

	cpus              int64
	memory, available size
	swaps             []swap
	disks             map[string]disk

	systemd     bool
	lacks       []string
	kernel      string
	features    map[string]featureState
	cgroups     int64
	controllers []string
	enforcing   bool
	vmxnet3     bool
	sysctls     []sysctlFile

	mtu       int64
	busy      map[port]string // the holder, if known
	listening []port
	networks  []network
	resolvers map[string][]netip.Addr // "main" and "upstream", if the file exists
	proxies   []proxyVariables

	firewalls   []string
	closed      []string
	customRules bool
	// limited are the ports that the installer has opened to some sources, and admits its rules for those that are in force.
	limited []string
	admits  []firewall.Rule

	runtimes                       []string
	containerd                     string
	cri, systemdCgroup, criSELinux string // "yes" or "no"
}

// size is a number of bytes.
type size float64

const (
	kib size = 1 << 10
	mib size = 1 << 20
	gib size = 1 << 30
)

func (s size) String() string {
	if s >= 2*gib {
		return strconv.FormatFloat(float64(s/gib), 'f', 1, 64) + " GiB"
	}
	return strconv.FormatInt(int64(s/mib), 10) + " MiB"
}

type swap struct {
	name string
	used size
}

type disk struct {
	device      string
	total, free size
	readOnly    bool
}

type featureState string

const (
	present  featureState = "present"
	loadable featureState = "module"
	blocked  featureState = "blocked"
	absent   featureState = "absent"
)

// network is one of a host's addresses, with its prefix length, or one of its routes.
type network struct {
	prefix netip.Prefix
	device string
	// own marks an address, and far a route that does not lead to a local link.
	own, far bool
}

type proxyVariables struct {
	source  string
	noProxy []string
}

var errCutShort = errors.New("the host's answer was cut short")

// records splits a script's output into the words of each line, up to the line "end".
func records(output string) ([][]string, error) {
	var all [][]string
	for line := range strings.Lines(output) {
		fields := strings.Fields(line)
		if slices.Equal(fields, []string{"end"}) {
			return all, nil
		}
		if len(fields) > 0 {
			all = append(all, fields)
		}
	}
	return nil, errCutShort
}

func parseFacts(output string) (*facts, error) {
	lines, err := records(output)
	if err != nil {
		return nil, err
	}
	f := &facts{
		setup: newSetup(), read: map[string]bool{}, disks: map[string]disk{}, features: map[string]featureState{},
		busy: map[port]string{}, resolvers: map[string][]netip.Addr{},
	}
	for _, line := range lines {
		f.add(line[0], line[1:])
	}
	return f, nil
}

// add drops a line that makes no sense, which leaves its fact unknown.
func (f *facts) add(key string, values []string) {
	switch key {
	case "systemd":
		f.systemd = true
	case "selinux-enforcing":
		f.enforcing = true
	case "vmxnet3":
		f.vmxnet3 = true
	case "custom-rules":
		f.customRules = true
	}
	if len(values) == 0 {
		return
	}
	first, rest := values[0], values[1:]
	switch key {
	case "read":
		f.read[first] = true
	case "clock":
		f.clock = parseClock(first)
	case "cpus":
		f.cpus = count(first)
	case "memory":
		f.memory = size(count(first)) * kib
	case "available":
		f.available = size(count(first)) * kib
	case "swap":
		f.swaps = append(f.swaps, swap{name: strings.Join(rest, " "), used: size(count(first)) * kib})
	case "disk":
		if len(rest) == 5 {
			block := size(count(rest[1]))
			f.disks[first] = disk{rest[0], block * size(count(rest[2])), block * size(count(rest[3])), rest[4] == "ro"}
		}
	case "lacks":
		f.lacks = append(f.lacks, first)
	case "kernel":
		f.kernel = first
	case "feature":
		f.features[first] = featureState(strings.Join(rest, " "))
	case "cgroups":
		f.cgroups, f.controllers = count(first), rest
	case "sysctl-file":
		f.sysctls = append(f.sysctls, sysctlFile{path: strings.Join(values, " ")})
	case "sysctl-line":
		if len(f.sysctls) > 0 {
			file := &f.sysctls[len(f.sysctls)-1]
			file.lines = append(file.lines, parseSysctlLine(file.path, count(first), strings.Join(rest, " ")))
		}
	case "mtu":
		f.mtu = count(first)
	case "busy":
		f.busy[port(first)] = strings.Join(rest, " ")
	case "listening":
		f.listening = append(f.listening, port(first))
	case "address", "route":
		if prefix, ok := parseNetwork(first); ok && len(rest) > 0 {
			f.networks = append(f.networks, network{prefix, rest[0], key == "address", slices.Contains(rest[1:], "far")})
		}
	case "resolver":
		f.resolvers[first] = parseAddresses(rest)
	case "proxy":
		f.proxies = append(f.proxies, proxyVariables{first, strings.Fields(strings.ReplaceAll(strings.Join(rest, " "), ",", " "))})
	case "firewall":
		f.firewalls = append(f.firewalls, first)
	case "closed":
		f.closed = append(f.closed, first)
	case "limited":
		f.limited = append(f.limited, first)
	case "admits":
		if rule, ok := firewall.Parse(first); ok {
			f.admits = append(f.admits, rule)
		}
	case "firewall-exit":
		f.read["firewall"] = first == "0"
	case "runtime":
		f.runtimes = append(f.runtimes, first)
	case "containerd":
		f.containerd = first
	case "cri":
		f.cri = first
	case "cri-selinux":
		f.criSELinux = first
	case "systemd-cgroup":
		f.systemdCgroup = first
	default:
		f.setup.add(key, first, rest)
	}
}

func count(text string) int64 {
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil {
		return 0
	}
	return max(n, 0)
}

// parseClock reads date's %s.%N. Not every date knows %N.
func parseClock(text string) time.Time {
	seconds, nanoseconds, _ := strings.Cut(text, ".")
	if count(seconds) == 0 {
		return time.Time{}
	}
	return time.Unix(count(seconds), count(nanoseconds)%1e9)
}

// parseNetwork reads a prefix, or an address as the prefix that holds only it.
func parseNetwork(text string) (netip.Prefix, bool) {
	if addr, err := netip.ParseAddr(text); err == nil {
		return single(addr), true
	}
	prefix, err := netip.ParsePrefix(text)
	return prefix, err == nil
}

func single(addr netip.Addr) netip.Prefix { return netip.PrefixFrom(addr, addr.BitLen()) }

func within(inner, outer netip.Prefix) bool {
	return outer.Bits() <= inner.Bits() && outer.Contains(inner.Addr())
}

func parseAddresses(texts []string) []netip.Addr {
	var all []netip.Addr
	for _, text := range texts {
		if addr, err := netip.ParseAddr(text); err == nil {
			all = append(all, addr)
		}
	}
	return all
}

// aftermath is the output of preflight-stop.sh.
type aftermath struct {
	// stopped are the listeners that lasted to the end, and received those that got a datagram.
	stopped, received []port
}

func parseAftermath(output string) (*aftermath, error) {
	lines, err := records(output)
	if err != nil {
		return nil, err
	}
	var a aftermath
	for _, line := range lines {
		switch {
		case len(line) != 2:
		case line[0] == "stopped":
			a.stopped = append(a.stopped, port(line[1]))
		case line[0] == "received":
			a.received = append(a.received, port(line[1]))
		}
	}
	return &a, nil
}

// parseOutcomes gives each trial its line of the output of preflight-connect.sh.
func parseOutcomes(output string, trials []*trial) {
	lines, _ := records(output) // trials that go unanswered are judged unknown
	for _, line := range lines {
		if len(line) != 3 || line[0] != "result" {
			continue
		}
		if id, err := strconv.Atoi(line[1]); err == nil && id >= 0 && id < len(trials) {
			trials[id].outcome = outcome(line[2])
		}
	}
}
