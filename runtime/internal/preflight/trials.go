package preflight

import (
	"fmt"
	"net"
	"net/url"
	"slices"
	"strings"

	"github.com/installer/installer/runtime/internal/firewall"
)

type trialKind int

const (
	tcpTrial trialKind = iota
	udpTrial
	pingTrial
	proxyTrial
)

// outcome is a word from preflight-connect.sh, or empty if the host gave none.
type outcome string

const (
	succeeded  outcome = "ok"
	silent     outcome = "silent"
	refused    outcome = "refused"
	unroutable outcome = "unroutable"
	unresolved outcome = "unresolved"
	tooBig     outcome = "too-big"
)

// trial is one attempt of a host to reach another, or a proxy.
type trial struct {
	kind     trialKind
	from, to *subject
	port     port
	proxy    string // host:port
	outcome  outcome
}

func (t *trial) packetSize() int64 { return min(t.from.facts.mtu, t.to.facts.mtu, 65535) }

func (t *trial) request() string {
	switch t.kind {
	case udpTrial:
		return fmt.Sprint("udp ", t.to.address(), " ", t.port.number())
	case pingTrial:
		headers := int64(28)
		if t.to.NodeIP[0].Is6() {
			headers = 48
		}
		return fmt.Sprint("ping ", t.to.address(), " ", t.packetSize()-headers)
	case proxyTrial:
		host, number, _ := net.SplitHostPort(t.proxy) // proxyAddress joined it
		return fmt.Sprint("tcp ", host, " ", number)
	default:
		return fmt.Sprint("tcp ", t.to.address(), " ", t.port.number())
	}
}

// planTrials leaves out hosts that did not answer, so a dead peer blocks nothing.
// Every pair has a master in it or is a pair of neighbours, so the work is linear in workers.
func (s *survey) planTrials() {
	live := slices.DeleteFunc(slices.Clone(s.hosts), func(h *subject) bool { return h.facts == nil || len(h.NodeIP) == 0 })
	masters := slices.DeleteFunc(slices.Clone(live), func(h *subject) bool { return !h.Master })
	for i, h := range live {
		if !s.ignores("reachability") {
			for _, m := range masters {
				plan(trial{kind: tcpTrial, from: h, to: m, port: apiPort})
				for _, p := range needsOfEtcd(s.spec, h.Master).shared {
					plan(trial{kind: tcpTrial, from: h, to: m, port: p})
				}
				plan(trial{kind: tcpTrial, from: m, to: h, port: kubeletPort})
			}
		}
		// With one sender for each listener, a datagram in its queue can only be that sender's.
		neighbour := live[(i+len(live)-1)%len(live)]
		if tunnel := flannelPort(s.spec); slices.Contains(h.facts.listening, tunnel) {
			plan(trial{kind: udpTrial, from: neighbour, to: h, port: tunnel})
		}
		if !s.ignores("mtu") && min(h.facts.mtu, neighbour.facts.mtu) >= smallestMTU {
			plan(trial{kind: pingTrial, from: h, to: neighbour})
		}
		if h.Examine && !s.ignores("proxy") {
			for _, proxy := range slices.Compact([]string{proxyAddress(s.spec.Proxy.HTTP), proxyAddress(s.spec.Proxy.HTTPS)}) {
				if proxy != "" {
					plan(trial{kind: proxyTrial, from: h, proxy: proxy})
				}
			}
		}
	}
}

// plan files a trial under an examined host, and drops one that involves none.
func plan(t trial) {
	concerned := t.from
	if !concerned.Examine {
		concerned = t.to
	}
	if t.from == t.to || !concerned.Examine {
		return
	}
	t.from.trials = append(t.from.trials, &t)
	concerned.concerns = append(concerned.concerns, &t)
}

// proxyAddress leaves the URL's password behind.
func proxyAddress(text string) string {
	if !strings.Contains(text, "://") {
		text = "http://" + text
	}
	u, err := url.Parse(text)
	if err != nil || u.Hostname() == "" {
		return ""
	}
	number := u.Port()
	switch {
	case number != "":
	case u.Scheme == "https":
		number = "443"
	case strings.HasPrefix(u.Scheme, "socks"):
		number = "1080"
	default:
		number = "80"
	}
	return net.JoinHostPort(u.Hostname(), number)
}

// path names the two ends as seen from h, which is one of them.
func (t *trial) path(h *subject) (to, from string) {
	if t.from == h {
		return t.to.Label, "this host"
	}
	return "this host", t.from.Label
}

// meetsFirewall says whether the target's firewall has yet to be opened for the trial. The checks change nothing, so that comes later.
func (t *trial) meetsFirewall() bool {
	f, needed := t.to.facts, firewall.Rule{Port: firewall.Port(t.port), Source: single(t.from.NodeIP[0])}
	admitted := slices.ContainsFunc(f.admits, func(r firewall.Rule) bool { return r.Covers(needed) })
	return slices.Contains(f.closed, string(t.port)) || slices.Contains(f.limited, string(t.port)) && !admitted
}

// verdict says what a TCP or UDP trial shows. No severity means that there is nothing to report.
func (s *survey) verdict(t *trial) (severity Severity, reason string) {
	target := t.to
	listened := target.after != nil && slices.Contains(target.after.stopped, t.port)
	_, busy := target.facts.busy[t.port]
	// A stranger on a blank host's port may listen on another address.
	served := listened || (busy && (target.Claimed || !target.Examine))
	switch {
	case t.kind == tcpTrial && t.outcome == succeeded:
		return "", ""
	case t.kind == udpTrial && listened && slices.Contains(target.after.received, t.port):
		return "", ""
	case s.spec.Preflight.OpenFirewall && t.meetsFirewall():
		return "", ""
	case t.kind == udpTrial && t.outcome == succeeded && listened:
		return Fail, "receives nothing"
	case t.outcome == silent:
		return Fail, "does not answer"
	case t.outcome == unroutable:
		return Fail, "is rejected or has no route"
	case t.outcome == refused && served:
		return Fail, "is rejected"
	case t.outcome == refused || t.outcome == succeeded:
		return Unknown, "nothing was listening there"
	default:
		return Unknown, "the test, which needs bash, did not run"
	}
}

func judgeReachability(s *survey, h *subject) []Finding {
	// The ports that fare alike between two hosts make one finding.
	type fate struct {
		to, from, reason string
		severity         Severity
	}
	var order []fate
	ports := map[fate][]port{}
	for _, t := range h.concerns {
		if t.kind != tcpTrial && t.kind != udpTrial {
			continue
		}
		var f fate
		f.severity, f.reason = s.verdict(t)
		if f.severity == "" {
			continue
		}
		f.to, f.from = t.path(h)
		if ports[f] == nil {
			order = append(order, f)
		}
		ports[f] = append(ports[f], t.port)
	}
	var findings []Finding
	for _, f := range order {
		if f.severity == Unknown {
			findings = append(findings, unknown(fmt.Sprintf("cannot tell whether port %s on %s is open from %s: %s", list(ports[f]), f.to, f.from, f.reason))...)
			continue
		}
		var rules []string
		for _, p := range ports[f] {
			rules = append(rules, p.rule())
		}
		findings = append(findings, fail(fmt.Sprintf("port %s on %s %s from %s", list(ports[f]), f.to, f.reason, f.from), "open "+list(rules))...)
	}
	return findings
}

func (p port) rule() string {
	switch p {
	case apiPort:
		return "TCP 6443 from all hosts to the masters"
	case etcdClientPort, etcdPeerPort:
		return "TCP 2379-2380 between masters"
	case kubeletPort:
		return "TCP 10250 from the masters to all hosts"
	default:
		return "UDP " + p.number() + " between all hosts"
	}
}
