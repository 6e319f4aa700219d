package e2e

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
)

const (
	vip       = "198.19.255.254"
	apiName   = "apiserver.cluster.local"
	gateway   = "198.18.0.1"
	stateDir  = ".local/state/installer/lab"
	kubeDir   = "/etc/kubernetes/"
	caFile    = kubeDir + "pki/ca.crt"
	testImage = "lab.test/busybox:1"
)

// site is what all steps of a scenario share.
type site struct {
	program, home, kubernetes, dnsDomain string
	hosts                                []string
	addresses                            map[string]string
	// printed is all that the installer has written to its output streams.
	printed strings.Builder
	// explained says that the hosts' state was dumped since the last failure.
	explained bool
	// failures are repeated at the very end, which is all that some CI systems show.
	failures []string
}

// lab is one test's handle on the lab. Its methods end the test when they fail, unless their name starts with "try".
type lab struct {
	*site
	t *testing.T
	// master runs kubectl, and input is the commands' standard input.
	master, input string
	// polling makes a failure end only this try of eventually.
	polling bool
}

type layout struct{ masters, nodes, spares, vms int }

// up boots a lab, and takes it down when the test ends.
func up(t *testing.T, size layout, flags ...string) lab {
	t.Helper()
	if os.Getenv("LAB") != "1" {
		const why = "this scenario boots the lab: run it as root with LAB=1, after make build lab"
		if os.Getenv("CI") == "true" {
			t.Fatal(why)
		}
		fmt.Fprintf(os.Stderr, "SKIPPED %s: %s\n", t.Name(), why)
		t.Skip(why)
	}
	l := lab{t: t, site: &site{
		kubernetes: "v" + strings.TrimPrefix(cmp.Or(os.Getenv("LAB_KUBERNETES"), "1.34.3"), "v"),
		dnsDomain:  "cluster.local", addresses: map[string]string{},
	}}
	bin, err := filepath.Abs("../../bin")
	l.ok(err)
	for _, name := range []string{"lab", "installer"} {
		if _, err := os.Stat(filepath.Join(bin, name)); err != nil {
			t.Fatalf("run make build lab first: %v", err)
		}
	}
	l.program = filepath.Join(bin, "lab")
	args := append([]string{"up", "--kubernetes", l.kubernetes}, flags...)
	for i, count := range []int{size.masters, size.nodes, size.spares, size.vms} {
		kind := []string{"masters", "nodes", "spares", "vms"}[i]
		args = append(args, "--"+kind, strconv.Itoa(count))
		for n := range count {
			l.hosts = append(l.hosts, kind[:1]+strconv.Itoa(n+1))
		}
	}
	l.lab(args...)
	t.Cleanup(func() {
		l.explain()
		if os.Getenv("LAB_KEEP") != "1" {
			l.lab("down")
		}
		for _, failure := range l.failures {
			t.Log(failure)
		}
	})
	l.home = l.lab("dir")
	for _, host := range l.hosts {
		l.addresses[host] = l.lab("ip", host)
		if host[0] == 'v' {
			// Commands reach a VM by SSH, and these parts of a login take an emulated CPU seconds.
			l.sh(host, `sed -i '/pam_systemd/d; /pam_motd/d' /etc/pam.d/sshd /etc/pam.d/common-session`)
		}
	}
	return l
}

// check runs a subtest that later ones do not depend on.
func (l lab) check(name string, body func(lab)) bool {
	return l.t.Run(name, func(t *testing.T) {
		l.t = t
		defer l.explain()
		body(l)
	})
}

// step runs a subtest that the rest of the scenario builds on.
func (l lab) step(name string, body func(lab)) {
	l.t.Helper()
	if !l.check(name, body) {
		l.t.Fatalf("the rest of the scenario needs %q", name)
	}
}

type notYet string

func (l lab) fail(message string) {
	l.t.Helper()
	if l.polling {
		panic(notYet(message))
	}
	l.explained, l.failures = false, append(l.failures, fmt.Sprintf("FAILED %s: %.800s", l.t.Name(), message))
	l.t.Fatal(message)
}

func (l lab) failf(format string, args ...any) {
	l.t.Helper()
	l.fail(fmt.Sprintf(format, args...))
}

// eventually runs body until nothing in it fails. Its commands are logged only if it never passes.
func (l lab) eventually(what string, limit time.Duration, body func(lab)) {
	l.t.Helper()
	polling, began := l, time.Now()
	polling.polling = true
	try := func() (reason notYet) {
		defer func() {
			if r := recover(); r != nil {
				var ours bool
				if reason, ours = r.(notYet); !ours {
					panic(r)
				}
			}
		}()
		body(polling)
		return ""
	}
	// The pause grows, because polling competes with the cluster for the CPU.
	for pause := 100 * time.Millisecond; ; pause = min(2*pause, time.Second) {
		reason := try()
		if reason == "" {
			l.t.Logf("[%5.1fs] until %s", time.Since(began).Seconds(), what)
			return
		}
		if time.Since(began) > limit {
			l.failf("waited %s in vain until %s; the last try: %s", limit, what, reason)
		}
		time.Sleep(pause)
	}
}

// explain logs the state of the cluster and its hosts after a failure.
func (l lab) explain() {
	if !l.t.Failed() || l.explained {
		return
	}
	l.explained, l.polling, l.input = true, true, ""
	const cluster = `k() { kubectl --kubeconfig /etc/kubernetes/admin.conf --cache-dir /dev/shm/kubectl --request-timeout 5s "$@"; }
		k get nodes -o wide
		k get pods -A -o wide
		k get events -A --field-selector type=Warning --sort-by .lastTimestamp | tail -n 15`
	const journal = `journalctl --no-pager -n 15 -u kubelet -u containerd -u ssh | cut -c -300
		for log in /var/log/pods/kube-system_installer-vip*/*/*.log /var/log/pods/kube-system_etcd*/*/*.log; do
			[ ! -e "$log" ] || { echo "$log:" && tail -n 5 "$log" | cut -c -300; }
		done`
	for _, host := range l.hosts {
		if r := l.trySh(host, cluster); r.code == 0 {
			l.t.Logf("--- the cluster, as %s sees it\n%s", host, r.stdout)
			break
		}
	}
	for _, host := range l.hosts {
		r := l.trySh(host, journal)
		l.t.Logf("--- %s\n%s%s", host, r.stdout, r.stderr)
	}
}

func (l lab) ok(err error) {
	l.t.Helper()
	if err != nil {
		l.fail(err.Error())
	}
}

func (l lab) equal(what, got, want string) {
	l.t.Helper()
	if got != want {
		l.failf("%s: got %q, want %q", what, got, want)
	}
}

// same compares two lists, in any order.
func (l lab) same(what string, got, want []string) {
	l.t.Helper()
	if extra, missing := without(got, want...), without(want, got...); len(extra)+len(missing) > 0 || len(got) != len(want) {
		l.failf("%s: got %d, want %d\nunwanted:\n  %s\nmissing:\n  %s", what, len(got), len(want),
			strings.Join(extra, "\n  "), strings.Join(missing, "\n  "))
	}
}

func (l lab) mentions(what, text string, parts ...string) {
	l.t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			l.failf("%s lacks %q:\n%s", what, part, tail(text))
		}
	}
}

func without(all []string, unwanted ...string) []string {
	drop := map[string]bool{}
	for _, item := range unwanted {
		drop[item] = true
	}
	return slices.DeleteFunc(slices.Clone(all), func(item string) bool { return drop[item] })
}

func lines(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return r == '\n' })
}

// ips gives the addresses that the cluster knows hosts by.
func (l lab) ips(hosts ...string) (addresses []string) {
	for _, host := range hosts {
		addresses = append(addresses, l.addresses[host])
	}
	return addresses
}

// ip gives the same as a host list for the command line.
func (l lab) ip(hosts ...string) string { return strings.Join(l.ips(hosts...), ",") }

// read returns a file of the operator's folder.
func (l lab) read(name string) string {
	l.t.Helper()
	data, err := os.ReadFile(filepath.Join(l.home, name))
	l.ok(err)
	return string(data)
}

func (l lab) write(name, text string) {
	l.t.Helper()
	l.ok(os.WriteFile(filepath.Join(l.home, name), []byte(text), 0o600))
}

// replaced makes each replacement, given as old and new text, once.
func (l lab) replaced(text string, pairs ...string) string {
	l.t.Helper()
	for pair := range slices.Chunk(pairs, 2) {
		l.mentions("the text to edit", text, pair[0])
		text = strings.Replace(text, pair[0], pair[1], 1)
	}
	return text
}

// edit changes the Clusterfile.
func (l lab) edit(pairs ...string) {
	l.t.Helper()
	l.write("Clusterfile", l.replaced(l.read("Clusterfile"), pairs...))
}

// entry is a host's line in the Clusterfile.
func (l lab) entry(host string) string { return "    - " + l.ip(host) + "\n" }
