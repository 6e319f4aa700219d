package e2e

import (
	"crypto/rand"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/installer/installer/test/internal/assets"
	labs "github.com/installer/installer/test/internal/lab"
)

const (
	// outside stands for the internet. Only the proxy's own host has a way to it.
	outside  = "203.0.113.10"
	proxyDir = "/srv/proxy"
)

// serveProxy runs tinyproxy on a host, and behind it the mirror with TLS. It gives the proxy's URL.
func (l lab) serveProxy(host, password string) string {
	l.t.Helper()
	cache, err := labs.CacheDir()
	l.ok(err)
	programs, err := (&assets.Cache{Dir: cache, Log: os.Stderr}).Proxies(l.t.Context())
	l.ok(err)
	cert, key := l.selfSigned(net.ParseIP(outside))
	l.write("outside.crt", cert)
	files := map[string]string{
		"tls.pem":        cert + key,
		"tinyproxy.conf": fmt.Sprintf("Port 3128\nTimeout 600\nMaxClients 100\nLogLevel Connect\nLogFile %q\nBasicAuth ops %s\n", proxyDir+"/log", password),
	}
	for _, name := range []string{"tinyproxy", "socat"} {
		program, err := os.ReadFile(filepath.Join(programs, name))
		l.ok(err)
		files[name] = string(program)
	}
	for name, text := range files {
		l.put(host, proxyDir+"/"+name, "700", text)
	}
	l.sh(host, `ip address add "$2/32" dev lo
		systemd-run --quiet "$1/tinyproxy" -d -c "$1/tinyproxy.conf"
		for ports in 8443:8080 5443:5000; do
			systemd-run --quiet "$1/socat" -b 65536 "OPENSSL-LISTEN:${ports%:*},bind=$2,fork,backlog=64,verify=0,cert=$1/tls.pem" "TCP:$3:${ports#*:}"
		done`, proxyDir, outside, gateway)
	proxy := "http://ops:" + password + "@" + l.ip(host) + ":3128"
	l.eventually("the proxy serves", 20*time.Second, func(l lab) {
		l.sh(host, `curl -fsS -m 5 --proxy "$1" --cacert "$2/tls.pem" "https://$3:5443/v2/"`, proxy, proxyDir, outside)
	})
	return proxy
}

// proxied gives the clients and the targets in the proxy's log. A request does not name its client, so they are apart.
func (l lab) proxied(host string) (clients, targets []string) {
	l.t.Helper()
	log := l.sh(host, "cat "+proxyDir+"/log")
	all := func(pattern string) (found []string) {
		for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(log, -1) {
			found = append(found, match[1])
		}
		l.t.Logf("%d lines of the proxy's log match %s", len(found), pattern)
		return slices.Compact(slices.Sorted(slices.Values(found)))
	}
	return all(`Connect \(file descriptor \d+\): (\S+)`), all(`Request \(file descriptor \d+\): (\w+ (?:https?://)?[^/ ]+)`)
}

// TestProxy installs through a real proxy, across an outage of the mirror, onto hosts whose data folders are disks of their own.
func TestProxy(t *testing.T) {
	l := up(t, layout{masters: 1, nodes: 1, spares: 2})
	const server, disks = "s1", "/var/lib/etcd /var/lib/kubelet /var/lib/containerd /var/lib/installer"
	members, password := []string{"m1", "n1", "s2"}, rand.Text()
	proxy := l.serveProxy(server, password)
	// With no NO_PROXY, whatever heeded these variables would send the cluster's own traffic to the proxy.
	viaProxy := func(proxy string, args ...string) []string {
		return operator("env", append([]string{"HTTPS_PROXY=" + proxy, "HTTP_PROXY=" + proxy, "SSL_CERT_FILE=" + l.home + "/outside.crt",
			"XDG_CACHE_HOME=" + l.home + "/cold", "installer"}, args...)...)
	}
	installer := func(l lab, args ...string) result { return l.exits(l.try(viaProxy(proxy, args...)...), done) }
	for _, host := range members {
		l.sh(host, `for dir in $1; do
				mkdir -p "/srv/disks$dir/lost+found/#12" "$dir"
				mount --bind "/srv/disks$dir" "$dir"
			done
			mount -t tmpfs disk /var/lib/etcd; mkdir -p '/var/lib/etcd/lost+found/#12'
			printf '%s\n' "HTTPS_PROXY=$2" "HTTP_PROXY=$2" >>/etc/environment
			systemctl set-environment "HTTPS_PROXY=$2" "HTTP_PROXY=$2"
			iptables -P FORWARD DROP`, disks, proxy)
	}
	blankDisks := func(l lab, host string) {
		l.equal("what the disks of "+host+" hold", l.sh(host, `for dir in $1; do mountpoint -q "$dir"; find "$dir" -mindepth 1 -printf '%P '; done`, disks),
			strings.TrimSpace(strings.Repeat("lost+found lost+found/#12 ", 4)))
	}
	// GitHub's files stay on plain HTTP, so that both of a proxy's ways are used.
	l.write("Clusterfile", strings.NewReplacer(
		"http://"+gateway+":8080/dl.k8s.io", "https://"+outside+":8443/dl.k8s.io", "http://"+gateway+":5000", "https://"+outside+":5443",
		"  artifacts:\n", fmt.Sprintf("  proxy: {http: %[1]q, https: %[1]q}\n  registry: {external: [{address: '%s:5443', ca: outside.crt}]}\n  artifacts:\n", proxy, outside),
	).Replace(l.read("Clusterfile")))

	l.check("a proxy that wants a login is named", func(l lab) {
		r := l.exits(l.try(viaProxy("http://"+l.ip(server)+":3128", "apply")...), failed, refused)
		l.mentions("the error", r.output(), "the proxy wants another login")
		l.blank("m1", "n1")
	})
	l.step("the install outlasts a minute's outage in mid-download", func(l lab) {
		l.harm(packetsLost, server, `nft 'add table ip dam; add chain ip dam input { type filter hook input priority 0; }
			add rule ip dam input tcp sport 8080 quota over 40 mbytes counter drop'`)
		apply := l.background(nil, viaProxy(proxy, "apply")...)
		l.eventually("40 MB of programs have come", 2*time.Minute, func(l lab) { l.sh(server, `nft list table ip dam | grep -q 'counter packets [1-9]'`) })
		l.strike("mirror", "stop")
		l.sh(server, "nft delete table ip dam")
		time.Sleep(time.Minute)
		l.lab("mirror", "start")
		r := l.exits(apply.wait(), done)
		l.mentions("its output", r.output(), "trying again")
		log, err := os.ReadFile(filepath.Join(l.home, "..", "mirror.log"))
		l.ok(err)
		resumed := regexp.MustCompile(`bytes=[1-9]\d*-`).FindAllString(string(log), -1)
		if resumed == nil {
			l.failf("no download went on from where it broke:\n%s", tail(string(log)))
		}
		t.Logf("MEASURED an install through the proxy took %.0f s with an outage of 60 s; downloads went on at %v", r.took.Seconds(), resumed)
		clients, targets := l.proxied(server)
		l.mentions("the proxy's clients", strings.Join(clients, " ")+" ", gateway+" ")
		l.same("the proxy's targets", targets, []string{"CONNECT " + outside + ":5443", "CONNECT " + outside + ":8443", "GET http://" + gateway + ":8080"})
	})
	l.check("a host pulls through the proxy", func(l lab) {
		l.sh(server, `: >"$1/log"`, proxyDir)
		l.pullsAnew("n1", outside+":5443/lab.test/app:2", "2")
		clients, targets := l.proxied(server)
		l.same("the proxy's clients", clients, l.ips("n1"))
		l.same("the proxy's targets", targets, []string{"CONNECT " + outside + ":5443"})
		l.sh(server, `: >"$1/log"`, proxyDir)
	})
	l.check("pods talk although iptables' FORWARD drops by default, and check has nothing against the members", func(l lab) {
		l.podReachesService("m1", "n1")
		for _, f := range decode[struct{ Findings []finding }](l, installer(l, "check", "-o", "json").stdout).Findings {
			if slices.Contains([]string{"netfilter", "leftovers", "sysctl"}, f.Check) || strings.Contains(f.Message, "cannot install") {
				l.failf("got %+v", f)
			}
		}
		installer(l, "status")
	})
	l.check("a master with such disks joins and is deleted", func(l lab) {
		installer(l, "join", "--masters", l.ip("s2"))
		l.consistsOf([]string{"m1", "s2"}, "n1")
		installer(l, "delete", "--masters", l.ip("s2"), "--yes")
		blankDisks(l, "s2")
	})
	l.check("the disks outlast a reset and a restore", func(l lab) {
		l.setSecret("kept")
		installer(l, "backup", "--out", "lab.backup")
		installer(l, "reset", "--yes")
		blankDisks(l, "m1")
		blankDisks(l, "n1")
		installer(l, "restore", "--from", "lab.backup", "--yes")
		l.secretIs("kept")
		l.sh("m1", `for dir in $1; do test -d "$dir/lost+found/#12"; done`, disks)
	})
	l.check("nothing of the cluster's own went to the proxy, and its password was never printed", func(l lab) {
		_, targets := l.proxied(server)
		l.same("the proxy's targets since the pull", targets, nil)
		if strings.Contains(l.printed.String(), password) {
			l.failf("the password is in the installer's output")
		}
	})
}
