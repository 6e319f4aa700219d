package preflight

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/installer/installer/pkg/remote"
)

// namespace is a host that has only its network to itself.
type namespace string

func (n namespace) Run(ctx context.Context, c remote.Command) error {
	cmd := exec.CommandContext(ctx, "nsenter", append([]string{"--net=/run/netns/" + string(n)}, c.Args...)...)
	cmd.Env = append(os.Environ(), "LC_ALL=C")
	cmd.Stdin, cmd.Stdout, cmd.Stderr = c.Stdin, c.Stdout, c.Stderr
	return cmd.Run()
}

func sh(t *testing.T, script string) string {
	t.Helper()
	out, err := exec.Command("sh", "-ec", script).CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v: %s", script, err, out)
	}
	return string(out)
}

// sealed reruns the test in namespaces with no way out, whose processes all end with it.
// It returns true there.
func sealed(t *testing.T) bool {
	if os.Getenv("PREFLIGHT_SEALED") != "" {
		return true
	}
	t.Setenv("PATH", os.Getenv("PATH")+":/usr/sbin:/sbin")
	seal := []string{"--map-root-user", "--net", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"}
	const needs = "ip link add br0 type bridge; ip link add name v0 type veth; nft add table inet t; command -v nsenter; command -v bash; command -v systemd-socket-activate"
	if out, err := exec.Command("unshare", append(seal, "sh", "-ec", needs)...).CombinedOutput(); err != nil {
		t.Skipf("SKIPPED: needs user namespaces, ip, nft, nsenter, bash and systemd-socket-activate: %v: %s", err, out)
	}
	t.Setenv("PREFLIGHT_SEALED", "1")
	out, err := exec.Command("unshare", append(seal, os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$")...).CombinedOutput()
	t.Logf("%s", out)
	if err != nil {
		t.Fatal(err)
	}
	return false
}

func TestTheScriptsFindFaultsOnARealNetwork(t *testing.T) {
	if !sealed(t) {
		return
	}
	m := newMocks(t, "", "")
	// No timer may run out because this machine is slow. So each is set to an hour, and it is the kernel, after one
	// repeated SYN, that gives up on a filtered port.
	m.write("timeout", "#!/bin/sh\nshift\nexec "+strings.TrimSpace(sh(t, "command -v timeout"))+" 1h \"$@\"\n")
	patientSurvey := func(spec string, hosts []Host) *survey {
		s := newSurvey(testCluster(t, "", spec), hosts)
		s.timeouts = timeouts{command: time.Hour, stop: time.Hour, listeners: time.Hour}
		return s
	}
	sh(t, "mount -t tmpfs tmpfs /run; ip link add br0 up type bridge")
	hosts := []Host{testHost("m1", 11), testHost("m2", 12), testHost("n1", 21)}
	for i, h := range hosts {
		hosts[i].Shell = namespace(h.Name)
		sh(t, fmt.Sprintf(`ip netns add %[1]s; ip link add name %[1]s up master br0 type veth peer name eth0 netns %[1]s
			nsenter --net=/run/netns/%[1]s sh -ec 'ip link set lo up; ip link set eth0 up; ip address add %[2]s/24 dev eth0
				echo 1 >/proc/sys/net/ipv4/tcp_syn_retries'`, h.Name, h.NodeIP[0]))
	}
	const ranges = "network: {podSubnet: 10.244.0.0/16}\n  "
	listeners := func() string {
		return sh(t, "grep -lsE '^Name:.(timeout|systemd-socket|sleep)' /proc/[0-9]*/status | xargs -r grep -L zombie || true")
	}
	// The other checks would judge the machine that runs the test.
	run := func(spec string) []Finding {
		s := patientSurvey(ranges+spec, hosts)
		s.gather(t.Context(), 2)
		return slices.DeleteFunc(s.judge(checks()...), func(f Finding) bool {
			return !slices.Contains([]string{"clock", "ports", "reachability", "mtu", "routes", "proxy", "firewall", "leftovers"}, f.Check) ||
				strings.Contains(f.Message, "/etc/environment") || strings.Contains(f.Message, "too slowly to measure its clock")
		})
	}
	probe := func(h Host) *facts {
		f, err := patientSurvey("", hosts).probe(t.Context(), &subject{Host: h}, "killed", time.Hour)
		if err != nil {
			t.Fatal(err)
		}
		return f
	}

	t.Run("sound hosts pass, also after a killed run, and keep no listener", func(t *testing.T) {
		f := probe(hosts[0])
		if len(f.listening) != 5 || f.cpus == 0 || f.memory == 0 || len(f.disks) != 4 || f.kernel == "" || len(f.features) != 8 || f.cgroups == 0 || !f.read["resolver"] || !f.read["sysctl"] ||
			len(f.settings) != 10 || len(f.links) < 2 {
			t.Errorf("the probe missed facts: %+v", f)
		}
		expect(t, run(""), "")
		m.same(listeners(), "")
	})
	t.Run("every fault is named", func(t *testing.T) {
		sh(t, `nsenter --net=/run/netns/m1 nft 'add table inet t; add chain inet t c { type filter hook input priority 0; }; add rule inet t c tcp dport 2380 drop; add rule inet t c ip saddr 192.0.2.21 tcp dport 6443 reject'
			nsenter --net=/run/netns/m2 nft 'add table inet t; add chain inet t c { type filter hook input priority 0; }; add rule inet t c udp dport 8472 drop'
			nsenter --net=/run/netns/n1 sh -ec 'ip route add 10.244.7.0/24 via 192.0.2.1
				{ systemd-socket-activate -l 0.0.0.0:10248 true 2>&1 & } | head -n 1'`)
		expect(t, run(""), "m1 fail reachability: port 8472/udp on m2 receives nothing from this host|"+
			"m2 fail reachability: port 2380/tcp on m1 does not answer from this host|"+
			"n1 fail ports: port 10248/tcp is in use by systemd-socket- (pid|"+
			"n1 fail reachability: port 6443/tcp on m1 is rejected from this host|"+
			"n1 fail routes: spec.network.podSubnet 10.244.0.0/16 overlaps the route to 10.244.7.0/24 on eth0")
	})
	t.Run("proxies and the firewall are named without a password", func(t *testing.T) {
		hosts = hosts[:1]
		m.write("firewalld", "")
		m.write("environment", "HTTP_PROXY=http://u:hunter2@192.0.2.12:3128\nno_proxy=localhost\n")
		findings := run("proxy: {http: 'http://192.0.2.12:3128'}")
		expect(t, findings, "warn proxy: systemd's default|fail proxy: the proxy 192.0.2.12:3128 does not answer|fail firewall: firewalld is active and does not allow 6443/tcp")
		if strings.Contains(fmt.Sprint(findings, probe(hosts[0])), "hunter2") {
			t.Error("the password got out")
		}
	})
}
