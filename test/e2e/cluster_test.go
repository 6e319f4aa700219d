package e2e

import (
	"fmt"
	"net"
	"slices"
	"strings"
	"time"
)

func (l lab) apply() {
	l.t.Helper()
	l.installer(done, "apply", "-f", "Clusterfile")
}

// settled fails if apply would still do something.
func (l lab) settled() {
	l.t.Helper()
	l.installer(done, "apply", "--dry-run", "--exit-code")
}

// ready fails unless the cluster has exactly these nodes, all Ready.
func (l lab) ready(hosts ...string) {
	l.t.Helper()
	var want []string
	for _, host := range hosts {
		want = append(want, host+" Ready=True")
	}
	const template = `{range .items[*]}{.metadata.name} Ready={.status.conditions[?(@.type=="Ready")].status}{"\n"}{end}`
	l.same("nodes", lines(l.get(template, "nodes")), want)
}

// etcd calls a master's own member through its JSON gateway.
func (l lab) etcd(master, path, request string) string {
	l.t.Helper()
	return l.sh(master, `cd /etc/kubernetes/pki/etcd
		curl -sS --fail-with-body --http1.1 -m 10 --cacert ca.crt --cert healthcheck-client.crt --key healthcheck-client.key \
			-d "$2" "https://127.0.0.1:2379/v3/$1"`, path, request)
}

type etcdMember struct {
	ID, Name  string
	PeerURLs  []string
	IsLearner bool
}

func (l lab) members(master string) []etcdMember {
	l.t.Helper()
	return decode[struct{ Members []etcdMember }](l, l.etcd(master, "cluster/member/list", `{"linearizable":true}`)).Members
}

// voters fails unless etcd consists of exactly these masters, with no learner.
func (l lab) voters(masters ...string) {
	l.t.Helper()
	var got, want []string
	for _, m := range l.members(masters[0]) {
		got = append(got, fmt.Sprintf("%s %v learner=%t", m.Name, m.PeerURLs, m.IsLearner))
	}
	for _, m := range masters {
		want = append(want, fmt.Sprintf("%s [https://%s] learner=false", m, net.JoinHostPort(l.ip(m), "2380")))
	}
	l.same("etcd's members", got, want)
}

// consistsOf checks the nodes and etcd without waiting, as the installer must have waited.
func (l lab) consistsOf(masters []string, workers ...string) {
	l.t.Helper()
	l.ready(slices.Concat(masters, workers)...)
	l.voters(masters...)
}

// listed fails unless the Clusterfile names exactly these hosts.
func (l lab) listed(file string, masters []string, workers ...string) {
	l.t.Helper()
	type host struct{ Address string }
	type cluster struct {
		Spec struct{ Masters, Nodes []host }
	}
	addresses := func(hosts []host) (all []string) {
		for _, h := range hosts {
			all = append(all, h.Address)
		}
		return all
	}
	spec := decode[cluster](l, l.installer(done, "validate", "-f", file, "-o", "json").stdout).Spec
	l.same("the masters in "+file, addresses(spec.Masters), l.ips(masters...))
	l.same("the nodes in "+file, addresses(spec.Nodes), l.ips(workers...))
}

type hostStatus struct {
	Address, Name, Role, State, Version, CertificatesExpire string
	Listed                                                  bool
	VIP                                                     struct {
		Mode     string
		Backends []struct {
			Address string
			Routed  bool
		}
	}
}

type status struct {
	Name, Kubernetes string
	Healthy          bool
	Hosts            []hostStatus
	Etcd             []etcdStatus
	Drift            []string
}

type etcdStatus struct {
	Name            string
	Leader, Healthy bool
}

func (l lab) status(codes ...int) status {
	l.t.Helper()
	return decode[status](l, l.exits(l.tryInstaller("status", "-o", "json"), codes...).stdout)
}

func (l lab) hostIn(s status, host string) hostStatus {
	l.t.Helper()
	i := slices.IndexFunc(s.Hosts, func(h hostStatus) bool { return h.Name == host || strings.TrimSuffix(h.Address, ":22") == l.ip(host) })
	if i < 0 {
		l.failf("status does not show %s: %+v", host, s)
	}
	return s.Hosts[i]
}

// blank fails if the installer's record, keys or programs are on the hosts. TestNothingLeft looks closer.
func (l lab) blank(hosts ...string) {
	l.t.Helper()
	for _, host := range hosts {
		l.equal("left on "+host, l.sh(host, `ls -d /etc/installer /etc/kubernetes/pki/ca.* /etc/kubernetes/*.conf /var/lib/etcd/member \
			/usr/local/bin/kubelet 2>/dev/null || true; pgrep -l 'kube|etcd|flanneld|installer-vip' || true`), "")
	}
}

// footprint changes when a file of the installer's is written or a service of its restarts.
func (l lab) footprint(hosts ...string) (all []string) {
	l.t.Helper()
	for _, host := range hosts {
		all = append(all, lines(l.sh(host, `{
			find /etc/hosts /etc/installer /etc/kubernetes /etc/containerd /etc/cni /etc/systemd/system /usr/local/bin /opt \
				/var/lib/kubelet/config.yaml -type f -printf '%p %s %T@\n' 2>/dev/null || true
			systemctl show -p Id -p MainPID kubelet containerd | xargs
		} | sed "s/^/$1 /"`, host))...)
	}
	return all
}

// changesNothing compares the hosts, the Nodes, etcd's members and the Clusterfile. The first host must be a live master.
func (l lab) changesNothing(hosts []string, act func()) {
	l.t.Helper()
	look := func() []string {
		const template = `{range .items[*]}{.metadata.name} {.metadata.uid} unschedulable={.spec.unschedulable}{"\n"}{end}`
		all := slices.Concat(l.footprint(hosts...), lines(l.via(hosts[0]).get(template, "nodes")), lines(l.read("Clusterfile")))
		for _, m := range l.members(hosts[0]) {
			all = append(all, fmt.Sprint(m))
		}
		return all
	}
	before := look()
	act()
	l.same("the state afterwards", look(), before)
}

func (l lab) secondApplyChangesNothing(hosts ...string) {
	l.t.Helper()
	l.changesNothing(hosts, func() {
		l.mentions("the output of apply", l.installer(done, "apply").stdout, "Nothing to change")
		l.settled()
	})
}

// table reads the VIP's mode and backends from a worker's kernel. A backend that gets no new connections is marked.
func (l lab) table(worker string) (mode string, backends []string) {
	l.t.Helper()
	mode = "none"
	for _, found := range lines(l.sh(worker, `
		[ ! -e /proc/net/ip_vs ] || ipvsadm -Sn | awk -v vip="$1:6443" '$1 == "-a" && $3 == vip {
			sub(/:6443$/, "", $5); print "ipvs", $5 (/-w 0/ ? "(weight 0)" : "") }'
		nft list chain ip installer-vip output 2>/dev/null | sed -n 's/.*dnat .*to \([0-9.]*\).*/nftables \1/p'`, vip)) {
		kind, backend, _ := strings.Cut(found, " ")
		mode, backends = kind, append(backends, backend)
	}
	return mode, backends
}

// routes waits until each worker's table holds exactly these masters, and the API answers through it.
func (l lab) routes(masters []string, workers ...string) {
	l.t.Helper()
	for _, worker := range workers {
		l.eventually(fmt.Sprintf("%s's VIP leads to %v", worker, masters), 2*time.Minute, func(l lab) {
			_, backends := l.table(worker)
			l.same(worker+"'s backends", backends, l.ips(masters...))
			l.equal("the answer through the VIP", l.sh(worker,
				`curl -sS -m 10 --noproxy '*' --cacert "$1" -w ' %{remote_ip}' "https://$2:6443/readyz"`, caFile, apiName), "ok "+vip)
		})
	}
}

// vipMetric reads one of installer-vip's metrics.
func (l lab) vipMetric(worker, name string) float64 {
	l.t.Helper()
	return decode[float64](l, l.sh(worker, `listen=$(sed -n 's/.*"listen": *"\([^"]*\)".*/\1/p' /etc/installer/vip/config.json)
		curl -fsS -m 10 "http://$listen/metrics" | awk -v name="$1" '$1 == name { print $2 }'`, name))
}

func (l lab) usesIPVSWherePossible(workers ...string) {
	l.t.Helper()
	s := l.status(done)
	for _, worker := range workers {
		// Container hosts have IPVS only on a machine that has it.
		want := "nftables"
		if worker[0] == 'v' || l.trySh(worker, "test -e /proc/net/ip_vs").code == 0 {
			want = "ipvs"
		}
		mode, _ := l.table(worker)
		l.equal("the mode in "+worker+"'s kernel", mode, want)
		l.equal("the mode that status gives for "+worker, l.hostIn(s, worker).VIP.Mode, want)
	}
}

func (l lab) repairsFlushedTable(masters []string, workers ...string) {
	l.t.Helper()
	const counter = "installer_vip_repairs_total"
	for _, worker := range workers {
		var before float64
		l.eventually("the VIP pod on "+worker+" serves metrics", time.Minute, func(l lab) { before = l.vipMetric(worker, counter) })
		took := l.harm(tableFlushed, worker, `[ ! -e /proc/net/ip_vs ] || ipvsadm --clear; nft delete table ip installer-vip
			read -r began _ </proc/uptime
			timeout 30 sh -c 'until grep -qs Masq /proc/net/ip_vs || nft list table ip installer-vip 2>/dev/null | grep -q dnat; do sleep 0.1; done'
			awk -v began="$began" '{ printf "%.1f", $1 - began }' /proc/uptime`)
		l.t.Logf("MEASURED on %s: a flushed table was back after %s s", worker, took)
		l.eventually(worker+"'s table is repaired", 30*time.Second, func(l lab) {
			_, backends := l.table(worker)
			l.same(worker+"'s backends", backends, l.ips(masters...))
			if l.vipMetric(worker, counter) <= before {
				l.failf("%s is still %v", counter, before)
			}
		})
		l.routes(masters, worker)
	}
}
