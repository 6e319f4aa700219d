package e2e

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"
)

const opensFirewall = "  preflight:\n    openFirewall: true\n"

// TestDebian13 has a master and a worker with systemd-resolved, cloud-init and ufw.
func TestDebian13(t *testing.T) {
	l := up(t, layout{masters: 1, spares: 1}, "--image", "debian13")
	before := map[string][]string{}
	for _, host := range l.hosts {
		l.mentions(host, l.sh(host, `cloud-init status --wait --long || true; cat /etc/os-release /etc/resolv.conf`),
			"status: done", "DataSourceNoCloud", `VERSION_ID="13"`, "nameserver 127.0.0.53")
		l.sh(host, startFirewall["ufw"])
		before[host] = l.holdings(host)
	}
	l.check("a closed firewall is refused", func(l lab) {
		l.mentions("the refusal", l.installer(refused, "apply").stderr, "ufw", "openFirewall")
	})
	l.edit("  preflight:\n", opensFirewall)
	l.step("a worker joins", func(l lab) {
		l.apply()
		l.installer(done, "join", "--nodes", l.ip("s1"))
		l.consistsOf([]string{"m1"}, "s1")
	})
	l.step("pods and Services work", func(l lab) {
		l.serveFrom(l.hosts...)
		l.carriesTraffic(2*time.Minute, l.hosts...)
	})
	l.check("pods get the real resolver and not the stub", func(l lab) {
		l.create(object("v1", "Pod", "outward", strings.Replace(podSpec("s1", ""), "{", "{dnsPolicy: Default, ", 1)))
		l.running("outward", 1)
		l.mentions("its resolv.conf", l.kubectl("exec", "outward", "--", "cat", "/etc/resolv.conf"), "nameserver "+gateway)
		l.kubectl("delete", "pod", "outward")
	})
	l.step("both come back from a reboot", func(l lab) {
		l.rebootAndWait(l.hosts...)
		l.carriesTraffic(4*time.Minute, l.hosts...)
		l.staysSettled()
	})
	l.check("ufw still shuts a stranger out", func(l lab) {
		l.same("the open ports of m1", l.openToStrangers("m1"), []string{"22", "6443"})
		l.same("the open ports of s1", l.openToStrangers("s1"), []string{"22"})
	})
	l.check("delete and reset leave nothing", func(l lab) {
		l.installer(done, "delete", "--nodes", "s1", "--yes", "--delete-emptydir-data")
		l.installer(done, "reset", "--yes")
		for _, host := range l.hosts {
			l.check(host, func(l lab) { l.holdsAgain(host, before[host]) })
		}
	})
}

// standIn is what is particular to the VM of one image.
type standIn struct {
	// traits prints lines that must hold of the host before the install, and after it and a reboot.
	traits string
	want   []string
	// inUse is checked while the host runs pods.
	inUse func(l lab, host string)
	// afterDelete, if set, runs before the host is compared with what it was.
	afterDelete func(l lab, host string)
}

func standIns() map[string]standIn {
	return map[string]standIn{
		"ubuntu": {
			traits: `sudo --version 2>&1; sync --version; sysctl kernel.apparmor_restrict_unprivileged_unconfined
				echo "apparmor $(cat /sys/module/apparmor/parameters/enabled)"; networkctl --no-legend list eth0`,
			want:  []string{"sudo-rs", "uutils", "unconfined = 1", "apparmor Y", "routable configured"},
			inUse: lab.confinedByAppArmor,
		},
		"rhel": {
			traits: `getenforce; echo "firewalld $(systemctl is-active firewalld)"; nmcli -t -f DEVICE,STATE device
				command -v iptables || echo no iptables
				for module in nft_compat xt_conntrack br_netfilter; do modprobe -qn $module || echo "no $module"; done`,
			want:  []string{"Enforcing", "firewalld active", "eth0:connected", "no iptables", "no nft_compat", "no xt_conntrack", "no br_netfilter"},
			inUse: lab.atHomeOnRHEL,
			afterDelete: func(l lab, host string) {
				l.equal("firewalld's sources, ports and rich rules", l.sh(host, `firewall-cmd --zone=trusted --list-sources
					firewall-cmd --list-ports; firewall-cmd --list-rich-rules`), "")
				// Until a reload, firewalld 2.3 keeps the chains of a zone that has lost its sources.
				l.sh(host, "firewall-cmd --reload")
			},
		},
	}
}

// TestUbuntuAndRHEL has a worker of each stand-in. LAB_IMAGES=rhel or LAB_IMAGES=ubuntu runs one alone, which counts as a skip.
func TestUbuntuAndRHEL(t *testing.T) {
	images := strings.Split(cmp.Or(os.Getenv("LAB_IMAGES"), "ubuntu,rhel"), ",")
	hostOf, choice := map[string]string{}, []string{}
	for i, image := range images {
		if _, known := standIns()[image]; !known {
			t.Fatalf("LAB_IMAGES names %q: choose ubuntu or rhel", image)
		}
		hostOf[image] = fmt.Sprint("v", i+1)
		choice = append(choice, hostOf[image]+"="+image)
	}
	l := up(t, layout{masters: 1, vms: len(images)}, "--image", strings.Join(choice, ","))
	workers, before := slices.Sorted(maps.Values(hostOf)), map[string][]string{}
	each := func(name string, body func(l lab, host string, image standIn)) {
		for _, image := range images {
			l.check(image+" "+name, func(l lab) { body(l, hostOf[image], standIns()[image]) })
		}
	}
	each("is what it stands in for", func(l lab, host string, image standIn) {
		before[host] = l.holdings(host)
		l.mentions(host, l.sh(host, image.traits), image.want...)
	})
	l.check("root's login and a closed firewall are refused in plain words", func(l lab) {
		l.write("naive", strings.ReplaceAll(l.read("Clusterfile"), "ubuntu@", ""))
		words := map[string][]string{"ubuntu": {`Please login as the user "ubuntu"`, "spec.ssh.user"}, "rhel": {"firewalld", "openFirewall"}}
		found := l.installer(failed, "check", "-f", "naive").output()
		for _, image := range images {
			l.mentions("the findings", found, words[image]...)
		}
	})
	// The master may be unable to enforce policies, and so must keep its taint when the workers have left.
	l.edit("  preflight:\n", opensFirewall, l.entry("m1"), "    - {address: "+l.ip("m1")+", taints: ['node-role.kubernetes.io/control-plane:NoSchedule']}\n")
	l.step("they join with default settings", func(l lab) {
		l.apply()
		l.consistsOf([]string{"m1"}, workers...)
	})
	l.check("pods and Services work", func(l lab) {
		l.serveFrom(l.hosts...)
		l.carriesTraffic(4*time.Minute, l.hosts...)
	})
	each("runs pods in its own way", func(l lab, host string, image standIn) { image.inUse(l, host) })
	l.check("they come back from a reboot", func(l lab) {
		began := time.Now()
		l.rebootAndWait(workers...)
		l.carriesTraffic(6*time.Minute, l.hosts...)
		l.t.Logf("MEASURED %v: traffic flowed %.0f s after the order to reboot", images, time.Since(began).Seconds())
		l.staysSettled()
	})
	each("is no weaker after it", func(l lab, host string, image standIn) {
		l.mentions(host, l.sh(host, image.traits), image.want...)
		image.inUse(l, host)
	})
	l.step("they are deleted", func(l lab) {
		l.installer(done, "delete", "--nodes", strings.Join(workers, ","), "--yes", "--delete-emptydir-data")
	})
	each("is as it was", func(l lab, host string, image standIn) {
		if image.afterDelete != nil {
			image.afterDelete(l, host)
		}
		l.holdsAgain(host, before[host])
	})
	if len(images) < len(standIns()) && !t.Failed() {
		t.Skipf("passed for %v alone", images)
	}
}

// confinedByAppArmor sends signals from a shell to its child, and from an exec to a process that an earlier one left.
func (l lab) confinedByAppArmor(host string) {
	pod := l.running("web-"+host, 1)[0]
	l.mentions("the pod's profile", l.kubectl("exec", pod, "--", "sh", "-ec", `cat /proc/self/attr/apparmor/current
		sleep 600 >/dev/null 2>&1 & echo $! >/tmp/left
		sleep 600 & kill $!; wait $! || echo "ended with $?"`), "cri-containerd.apparmor.d", "(enforce)", "ended with 143")
	l.kubectl("exec", pod, "--", "sh", "-ec", `kill -0 1; kill "$(cat /tmp/left)"`)
	l.equal("failures to load the profile", l.sh(host, `journalctl -b -u kubelet | grep 'cannot load the AppArmor' || true`), "")
	l.equal("AppArmor's denials", l.sh(host, `dmesg | grep 'apparmor="DENIED"' | head -n 20`), "")
}

func (l lab) atHomeOnRHEL(host string) {
	l.check("our files have the labels that the policy gives them", func(l lab) {
		l.equal("what restorecon would change", l.sh(host, `restorecon -inRv /usr/local/bin /opt/cni /etc/installer /etc/kubernetes /etc/cni \
			/etc/containerd /etc/systemd/system /etc/hosts /etc/sysctl.d /etc/modules-load.d /etc/NetworkManager /etc/systemd/network`), "")
	})
	l.check("SELinux denies nothing of ours", func(l lab) {
		denials := lines(l.sh(host, `dmesg | sed -n 's/.*avc: *\(denied.*\)/\1/p' | sed -E 's/ (pid|ino)=[0-9]+//g' | sort -u`))
		l.t.Logf("all denials on %s:\n%s", host, strings.Join(denials, "\n"))
		ours := regexp.MustCompile(`kube|container|runc|installer|flannel|cni`)
		l.same("the denials that concern the cluster", slices.DeleteFunc(denials, func(d string) bool { return !ours.MatchString(d) }), nil)
	})
	l.check("NetworkManager leaves the pods' links alone", func(l lab) {
		devices := l.sh(host, "nmcli -t -f DEVICE,STATE device")
		l.mentions("its devices", devices, "cni0:unmanaged", "flannel.1:unmanaged")
	})
	l.check("the rules are nftables' own", func(l lab) {
		l.mentions("the tables", l.sh(host, "nft list tables"), "ip kube-proxy", "ip flannel-ipv4", "inet firewalld")
		l.equal("the answer through the VIP", l.sh(host,
			`curl -sS -m 20 --cacert "$1" -w ' %{remote_ip}' "https://$2:6443/readyz"`, caFile, apiName), "ok "+vip)
	})
	l.check("firewalld shuts a stranger out", func(l lab) { l.same("the open ports", l.openToStrangers(host), []string{"22"}) })
}

// serveFrom gives each host a pod, web-HOST, with a volume, a Service and a port on the host.
func (l lab) serveFrom(hosts ...string) {
	l.t.Helper()
	var objects []string
	for _, host := range hosts {
		app := "web-" + host
		objects = append(objects, l.replaced(deployment(app, host, "emptyDir: {}"), "name: web,", "name: web, ports: [{containerPort: 8080, hostPort: 8081}],"),
			object("v1", "Service", app, `{selector: {app: `+app+`}, ports: [{port: 8080}]}`))
	}
	l.create(objects...)
}

// carriesTraffic waits until the pod of each host reaches every pod, Service and host port, DNS, its volumes and a server outside.
func (l lab) carriesTraffic(limit time.Duration, hosts ...string) {
	l.t.Helper()
	// All of a pod's calls share one exec, which takes an emulated CPU seconds. The mirror has no route to pods, so it proves the NAT.
	const calls = `for call; do
			(to=${call#*=}; printf 'GET / HTTP/1.0\r\n\r\n' | timeout 10 nc "${to%:*}" "${to#*:}" | grep -q '^HTTP/1' && echo "${call%=*}") &
		done
		! nslookup kubernetes.default.svc.cluster.local | grep -q 198.19.0.1 || echo dns
		date >/data/note && grep -q . /var/run/secrets/kubernetes.io/serviceaccount/token && echo volumes
		wait`
	l.eventually(fmt.Sprintf("pods on %v reach all that they should", hosts), limit, func(l lab) {
		args, want, pods := []string{"outside=" + gateway + ":8080"}, []string{"outside", "dns", "volumes"}, map[string]string{}
		const template = `{range .items[*]}{.kind} {.metadata.labels.app} {.metadata.name} {.status.podIP}{.spec.clusterIP}{"\n"}{end}`
		for _, found := range lines(l.get(template, "pods,services", "-l", "app")) {
			if fields := strings.Fields(found); len(fields) == 4 {
				args = append(args, fmt.Sprintf("%s/%s=%s:8080", fields[0], fields[1], fields[3]))
				pods[fields[0]+"/"+fields[1]] = fields[2]
			}
		}
		for _, host := range hosts {
			want = append(want, "Pod/web-"+host, "Service/web-"+host, "port/"+host)
			args = append(args, "port/"+host+"="+l.ip(host)+":8081")
		}
		if len(pods) < 2*len(hosts) {
			l.failf("only these have addresses: %v", pods)
		}
		// The last hosts are the slowest to come up, and so the cheapest to fail on.
		for _, host := range slices.Backward(hosts) {
			got := l.kubectl(slices.Concat([]string{"exec", pods["Pod/web-"+host], "--", "sh", "-c", calls, "sh"}, args)...)
			l.same("what the pod on "+host+" reaches", lines(got), want)
		}
	})
}

func (l lab) rebootAndWait(hosts ...string) {
	l.t.Helper()
	const bootID = "cat /proc/sys/kernel/random/boot_id"
	old := map[string]string{}
	for _, host := range hosts {
		old[host] = l.sh(host, bootID+"; systemd-run --quiet --no-block systemctl reboot")
	}
	for _, host := range hosts {
		l.eventually(host+" has rebooted", 5*time.Minute, func(l lab) {
			if l.sh(host, bootID) == old[host] {
				l.fail("it has the same boot ID")
			}
		})
	}
}

// staysSettled waits for health, and then wants no drift.
func (l lab) staysSettled() {
	l.t.Helper()
	var s status
	l.eventually("the cluster is healthy", 3*time.Minute, func(l lab) { s = l.status(done) })
	l.same("the drift", s.Drift, nil)
}

// openToStrangers tries SSH's and the cluster's ports from the operator's side, which is no member.
func (l lab) openToStrangers(host string) []string {
	l.t.Helper()
	return lines(l.lab(operator("sh", "-c", `for port in 22 6443 2379 2380 10250 10256; do
		{ ! timeout 3 bash -c ': <>"/dev/tcp/$0/$1"' "$0" $port 2>/dev/null || echo $port; } &
	done; wait`, l.ip(host))...))
}

// changesByItself matches what a boot or a login changes on these images.
var changesByItself = regexp.MustCompile(`^(file|sum \S+) +/(run/(cloud-init|udev|NetworkManager|firewalld|sudo|sudo-rs|ufw\.lock|sshd\.pid|blkid|lock)|` +
	`var/(lib/(cloud|NetworkManager|wtmpdb|lastlog|sudo)|log/(cloud-init|wtmp|lastlog|firewalld)|cache/apparmor)|etc/firewalld/zones)`)

// holdings is the inventory of a host that is to reboot.
func (l lab) holdings(host string) []string {
	l.t.Helper()
	return slices.DeleteFunc(l.inventory(host), changesByItself.MatchString)
}

func (l lab) holdsAgain(host string, want []string) {
	l.t.Helper()
	l.eventually(host+" is as it was", 10*time.Second, func(l lab) { l.same("the inventory of "+host, l.holdings(host), want) })
}
