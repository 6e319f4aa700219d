package e2e

import (
	_ "embed"
	"slices"
	"strings"
	"testing"
	"time"
)

//go:embed testdata/inventory.sh
var inventoryScript string

// inventory describes all that a host holds, a line for each thing.
func (l lab) inventory(host string) []string {
	l.t.Helper()
	all := lines(l.feeding(inventoryScript).sh(host, "exec sh -s"))
	l.mentions("the inventory of "+host, strings.Join(all, "\n"), "file /usr/bin/bash ", "unit ssh.service", "link eth0")
	return slices.Compact(slices.Sorted(slices.Values(all)))
}

// Whatever these scripts make has "foreign" in its name.
const (
	plantBefore = `
		mkdir -p /etc/kubernetes /etc/cni/net.d /opt/cni/bin /srv/foreign/inner
		for file in /etc/kubernetes/foreign.txt /etc/cni/net.d/foreign.txt /opt/cni/bin/foreign /usr/local/bin/foreign /srv/foreign/inner/data; do
			echo precious >"$file"
		done
		echo '198.18.9.1 foreign-before' >>/etc/hosts
		printf '[Service]\nExecStart=sleep infinity\n[Install]\nWantedBy=multi-user.target\n' >/etc/systemd/system/foreign.service
		systemctl enable --now foreign.service
		ip link add foreign0 type bridge
		iptables -N foreign-before
		iptables -A foreign-before -p tcp --dport 9 -j DROP
		iptables -A INPUT -j foreign-before
		nft 'add table ip foreign; add chain ip foreign input { type filter hook input priority 10; }; add rule ip foreign input tcp dport 7 drop'`
	plantAfter = `
		for file in /etc/containerd/foreign.txt /etc/kubernetes/pki/foreign.crt /etc/sysctl.d/foreign.txt /opt/cni/bin/foreign-after; do
			echo precious >"$file"
		done
		echo '198.18.9.2 foreign-after' >>/etc/hosts
		for dir in /var/lib/containerd /var/lib/kubelet /var/lib/etcd; do
			[ -d "$dir" ] || continue
			mkdir "$dir/foreign"
			mount --bind /srv/foreign "$dir/foreign"
		done
		iptables -t nat -N foreign-after
		iptables -t nat -A foreign-after -d 198.18.9.2 -j ACCEPT
		iptables -t nat -A POSTROUTING -j foreign-after
		ip link add foreign1 type bridge`
)

func TestNothingLeft(t *testing.T) {
	l := up(t, layout{masters: 1, nodes: 1})
	original, want := l.read("Clusterfile"), map[string][]string{}
	for _, host := range l.hosts {
		l.sh(host, plantBefore)
		want[host] = l.inventory(host)
	}
	l.apply()
	l.podReachesService("m1", "n1")
	for _, host := range l.hosts {
		l.create(deployment("user-"+host, host, "hostPath: {path: /srv/foreign}"))
		l.running("user-"+host, 1)
		l.sh(host, plantAfter)
		for _, item := range without(l.inventory(host), want[host]...) {
			// A pod's mount of the folder is not foreign.
			if strings.Contains(item, "foreign") && !strings.Contains(item, "/pods/") {
				want[host] = append(want[host], item)
			}
		}
	}
	l.check("delete leaves nothing of ours and all of theirs", func(l lab) {
		l.installer(done, "delete", "--nodes", "n1", "--yes")
		l.holdsExactly("n1", want["n1"])
	})
	l.check("reset refuses with no answer", func(l lab) {
		l.changesNothing(l.hosts, func() { l.installer(refused, "reset") })
	})
	l.check("reset leaves nothing of ours and all of theirs", func(l lab) {
		l.installer(done, "reset", "--yes")
		l.holdsExactly("m1", want["m1"])
	})
	l.check("the hosts take a fresh install with no reboot", func(l lab) {
		for _, host := range l.hosts {
			// A data folder must be empty to begin with.
			l.sh(host, `for dir in /var/lib/*/foreign; do umount "$dir"; rmdir "$dir"; done`)
		}
		l.write("Clusterfile", original)
		l.apply()
		l.consistsOf([]string{"m1"}, "n1")
		l.podReachesService("m1", "n1")
	})
}

// holdsExactly lets a host keep, beyond what is wanted, the folders that lead to it.
func (l lab) holdsExactly(host string, want []string) {
	l.t.Helper()
	// Killed processes and their interfaces take a moment to go.
	l.eventually(host+" is as it was", 10*time.Second, func(l lab) {
		got := l.inventory(host)
		holdsWanted := slices.DeleteFunc(without(got, want...), func(item string) bool {
			fields := strings.Fields(item)
			return fields[0] != "file" || !slices.ContainsFunc(want, func(w string) bool { return strings.HasPrefix(w, "file "+fields[1]+"/") })
		})
		l.same("the inventory of "+host, without(got, holdsWanted...), want)
	})
}
