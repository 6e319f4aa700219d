package e2e

import (
	"slices"
	"strings"
	"testing"
)

// spoilers are shell functions for faults that a container cannot really have.
const spoilers = `
	cover() { cat >"/run/cover.${1##*/}"; mount --bind "/run/cover.${1##*/}" "$1"; }
	stand_in() {
		[ ! -e "$1" ] || mv "$1" "$1.real"
		printf '#!/bin/sh\n%s\n' "$2" >"$1"
		chmod 755 "$1"
	}
	swap() { printf 'Filename Type Size Used Priority\n/swapfile file %s %s -2\n' "$1" "$1" | cover /proc/swaps; }
	behind() { stand_in /usr/bin/date "exec date.real -d '$1 ago' \"\$@\""; }
`

// defect is one way to spoil a host, and the finding that it must cause there.
type defect struct{ name, host, check, severity, says, script string }

func defects() []defect {
	return []defect{
		{"sshd confined to one CPU", "m1", "cpu", "fail", "1 CPU",
			`taskset -pc "$(sed -n 's/^Cpus_allowed_list:\s*\([0-9]*\).*/\1/p' /proc/self/status)" "$(systemctl show -p MainPID --value ssh)"`},
		{"1 GB by a bind mount over meminfo", "m1", "memory", "fail", "memory",
			`sed 's/^MemTotal:.*/MemTotal: 1000000 kB/' /proc/meminfo | cover /proc/meminfo`},
		{"a small disk for containerd", "n1", "disk", "fail", "/var/lib/containerd",
			`mkdir /var/lib/containerd; mount -t tmpfs -o size=10m small /var/lib/containerd`},
		{"no losetup", "n1", "programs", "fail", "apt-get install mount", `rm /usr/sbin/losetup`},
		{"/usr/local mounted read-only", "m1", "disk", "fail", "/usr/local/bin: /usr/local is mounted read-only",
			`mount --bind /usr/local /usr/local; mount -o remount,bind,ro /usr/local`},
		{"/opt mounted with noexec", "n2", "disk", "fail", "/opt/cni/bin: /opt is mounted with noexec", `mount -t tmpfs -o noexec opt /opt`},
		{"a link to nothing", "n1", "disk", "fail", "/etc/cni is a file, or a link", `ln -s /mnt/gone /etc/cni`},
		{"no forwarding for new links", "n1", "sysctl", "fail", "default/forwarding",
			`sysctl -qw net.ipv4.ip_forward=1; sysctl -qw net.ipv4.conf.default.forwarding=0`},
		{"a file that sorts after ours", "n3", "sysctl", "warn", "zz-cis.conf line 1", `echo net.ipv4.ip_forward=0 >/etc/sysctl.d/zz-cis.conf`},
		{"a strict rp_filter and another way back", "n3", "sysctl", "warn", "rp_filter", `sysctl -qw net.ipv4.conf.all.rp_filter=1 net.ipv4.conf.eth0.rp_filter=0
			ip link add name other0 up type bridge; ip route add 198.18.1.2 dev other0`},
		{"k3s's bridge", "n1", "leftovers", "fail", "cni0", `ip link add cni0 type bridge; ip address add 10.42.0.1/24 dev cni0`},
		{"k3s's unit", "n1", "leftovers", "fail", "k3s-agent.service", `ln -s ../k3s-agent.service /etc/systemd/system/multi-user.target.wants/`},
		{"Cilium's links", "n2", "leftovers", "fail", "Cilium", `ip link add cilium_host type veth peer name cilium_net`},
		{"Calico's rules", "n3", "leftovers", "warn", "cali-FORWARD", `iptables -N cali-FORWARD`},
		{"Weave's rules in legacy iptables", "n3", "leftovers", "warn", "Weave", `iptables-legacy -t nat -N WEAVE`},
		{"a forward chain of nftables that drops", "n2", "netfilter", "fail", "nft insert rule inet mine forward ip saddr 100.64.0.0/16 accept",
			`nft 'add table inet mine; add chain inet mine forward { type filter hook forward priority 0; policy drop; }
				add rule inet mine forward ct state established,related accept'`},
		{"a last rule of iptables that rejects", "n1", "netfilter", "fail", "FORWARD of iptables-nft", `iptables -A FORWARD -j REJECT`},
		{"legacy iptables that drops", "m1", "netfilter", "fail", "FORWARD of iptables-legacy", `iptables-legacy -P FORWARD DROP`},
		{"a master that lets in only hosts", "m1", "netfilter", "warn", "from its API server", `iptables -A INPUT ! -s 198.18.0.0/16 -i cni+ -j DROP`},
		{"nftables.service", "n3", "netfilter", "warn", "flush ruleset (in /etc/nftables.conf", `systemctl enable nftables`},
		{"rules that the next boot loads", "n3", "netfilter", "warn", "after a boot", `sed -i '/hook forward/s/$/ policy drop;/' /etc/nftables.conf`},
		{"3.10 by a stand-in uname", "n1", "kernel", "fail", "3.10",
			`stand_in /usr/bin/uname '[ "$*" = -r ] && echo 3.10.0 || exec uname.real "$@"'`},
		{"no memory controller by a bind mount", "n1", "cgroups", "fail", "memory",
			`list=/sys/fs/cgroup/cgroup.controllers; [ -e $list ] || list=/proc/cgroups; sed s/memory/other/ $list | cover $list`},
		{"more in use than fits by a bind mount over swaps", "n1", "swap", "fail", "swap", `swap 99999999999`},
		{"a little by a bind mount over swaps", "n3", "swap", "warn", "/swapfile", `swap 1024`},
		{"two hours behind by a stand-in date", "n1", "clock", "fail", "skew", `behind '2 hours'`},
		{"two minutes behind by a stand-in date", "n3", "clock", "warn", "skew", `behind '2 minutes'`},
		{"a cloned machine ID", "n1", "identity", "fail", "n2", `echo 0123456789abcdef0123456789abcdef >/etc/machine-id`},
		{"the other clone", "n2", "identity", "fail", "n1", `echo 0123456789abcdef0123456789abcdef >/etc/machine-id`},
		{"a listener on kubelet's port", "n1", "ports", "fail", "10250",
			`systemd-run --unit=squatter systemd-socket-activate --listen=0.0.0.0:10250 --accept true`},
		{"packets to the API dropped", "n2", "reachability", "fail", "6443",
			`nft 'add table ip wall; add chain ip wall output { type filter hook output priority 0; }; add rule ip wall output tcp dport 6443 drop'`},
		{"too small for flannel", "n2", "mtu", "fail", "600", `ip link set eth0 mtu 600`},
		{"smaller than the others", "n3", "mtu", "warn", "1400", `ip link set eth0 mtu 1400`},
		{"a route within the pod subnet", "n2", "routes", "fail", "100.64.5.0/24", `ip route add 100.64.5.0/24 via ` + gateway},
		{"only loopback", "n2", "resolver", "fail", "127.0.0.53", `echo 'nameserver 127.0.0.53' >/etc/resolv.conf`},
		{"set on the host with no NO_PROXY", "n3", "proxy", "warn", "NO_PROXY", `echo HTTPS_PROXY=http://` + gateway + `:9 >>/etc/environment`},
		{"closed by a stand-in ufw", "n2", "firewall", "fail", "10250", `mkdir -p /etc/ufw; echo ENABLED=yes >/etc/ufw/ufw.conf
			stand_in /usr/sbin/ufw 'case $* in
				"status verbose") printf "Status: active\nDefault: deny (incoming), allow (outgoing), disabled (routed)\n" ;;
				"show added") echo "(None)" ;;
				*) echo "$*" >>/etc/ufw/changes ;;
			esac'`},
		{"enforcing by a bind mount over sysfs", "n2", "selinux", "fail", "restorecon", `mkdir -p /run/fs/cgroup /run/fs/selinux
			echo 1 >/run/fs/selinux/enforce
			mount --rbind /sys/fs/cgroup /run/fs/cgroup
			mount --rbind /run/fs /sys/fs`},
		{"a stand-in dockerd", "n2", "runtime", "fail", "Docker", `stand_in /usr/bin/dockerd true`},
	}
}

type finding struct{ Host, Check, Severity, Message, Remedy string }

func (l lab) findings(code int, file string) []finding {
	l.t.Helper()
	return decode[struct{ Findings []finding }](l, l.installer(code, "check", "-f", file, "-o", "json").stdout).Findings
}

func (l lab) finds(all []finding, d defect) bool {
	return slices.ContainsFunc(all, func(f finding) bool {
		return strings.Contains(f.Host, l.ip(d.host)) && f.Check == d.check && f.Severity == d.severity &&
			strings.Contains(f.Message+" "+f.Remedy, d.says) && f.Remedy != ""
	})
}

func TestPreflight(t *testing.T) {
	l := up(t, layout{masters: 1, nodes: 3})
	leavesHostsAlone := func(l lab, act func()) {
		before := map[string][]string{}
		for _, host := range l.hosts {
			before[host] = l.inventory(host)
		}
		act()
		for _, host := range l.hosts {
			l.same("the inventory of "+host, l.inventory(host), before[host])
		}
	}
	l.check("sound hosts pass and are left unchanged", func(l lab) {
		leavesHostsAlone(l, func() {
			found := l.findings(done, "Clusterfile")
			for _, d := range defects() {
				if l.finds(found, d) {
					l.failf("%s has a finding of %s before it is spoilt: %+v", d.host, d.check, found)
				}
			}
		})
	})
	l.check("two hosts with one name are refused", func(l lab) {
		l.harm(hostSpoilt, "n3", "hostname n2")
		defer l.sh("n3", "hostname n3")
		l.mentions("the report", l.exits(l.tryInstaller("check"), failed, refused).output(), l.ip("n3"), "name n2")
	})
	l.check("proxy fails for one in the file that does not answer", func(l lab) {
		l.write("proxied", l.replaced(l.read("Clusterfile"), "spec:\n", "spec:\n  proxy: {https: \"http://"+gateway+":9\"}\n"))
		if found := l.findings(failed, "proxied"); !l.finds(found, defect{host: "n3", check: "proxy", severity: "fail", says: gateway}) {
			l.failf("got %+v", found)
		}
	})
	l.check("another network's CNI file is refused", func(l lab) {
		l.harm(hostSpoilt, "n3", "mkdir -p /etc/cni/net.d; echo {} >/etc/cni/net.d/05-cilium.conflist")
		defer l.sh("n3", "rm -r /etc/cni")
		if found := l.findings(failed, "Clusterfile"); !l.finds(found, defect{host: "n3", check: "files", severity: "fail", says: "05-cilium.conflist"}) {
			l.failf("got %+v", found)
		}
	})
	l.check("a program that even the lock or the probe needs is named with its package", func(l lab) {
		l.harm(hostSpoilt, "n3", "mv /usr/bin/flock /usr/bin/ip /root/")
		defer l.sh("n3", "mv /root/flock /root/ip /usr/bin/")
		l.mentions("the report", l.installer(failed, "check").output(), "apt-get install iproute2")
		l.mentions("the refusal", l.installer(refused, "apply").output(), "apt-get install util-linux")
	})

	for _, d := range defects() {
		l.harm(hostSpoilt, d.host, spoilers+d.script)
	}
	var found []finding
	l.check("check and a refused apply leave spoilt hosts unchanged", func(l lab) {
		leavesHostsAlone(l, func() {
			found = l.findings(failed, "Clusterfile")
			l.mentions("the refusal", l.installer(refused, "apply").output(), l.ips("m1", "n1", "n2")...)
		})
	})
	for _, d := range defects() {
		t.Run(d.check+" "+d.severity+"s for "+d.name, func(t *testing.T) {
			if !l.finds(found, d) {
				t.Errorf("want a finding on %s with %q and a remedy; the checks found %+v", d.host, d.says,
					slices.DeleteFunc(slices.Clone(found), func(f finding) bool { return f.Check != d.check }))
			}
		})
	}
	l.check("preflight.ignore skips checks by name", func(l lab) {
		var names []string
		for _, d := range defects() {
			names = append(names, "      - "+d.check+"\n")
		}
		slices.Sort(names)
		l.edit("    ignore:\n", "    ignore:\n"+strings.Join(slices.Compact(names), ""))
		if left := l.findings(done, "Clusterfile"); len(left) > 0 {
			l.failf("got %+v", left)
		}
	})
}
