package preflight

import (
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/installer/installer/templates"
)

// probeSysctls runs the real script on files, given as path and content in the order that the probe lists them.
func probeSysctls(t *testing.T, files []string) *facts {
	root := t.TempDir()
	args := []string{"-c", templates.Text("scripts/preflight-sysctl.sh"), "sh", root + "/absent/*.conf"}
	for pair := range slices.Chunk(files, 2) {
		if err := os.MkdirAll(filepath.Dir(root+pair[0]), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(root+pair[0], []byte(pair[1]), 0o600); err != nil {
			t.Fatal(err)
		}
		args = append(args, root+pair[0])
	}
	output, err := exec.CommandContext(t.Context(), "sh", args...).Output()
	if err != nil {
		t.Fatal(err)
	}
	return testFacts(t, "read sysctl", strings.ReplaceAll(strings.ReplaceAll(string(output), root, ""), ";", "#"))
}

func TestASysctlLineThatCanWinIsNamed(t *testing.T) {
	const (
		main, late, later = "/etc/sysctl.conf", "/etc/sysctl.d/zz my.conf", "/usr/lib/sysctl.d/zzz.conf"
		off, on           = "net.ipv4.ip_forward = 0\n", "net.ipv4.ip_forward = 1\n"
	)
	for _, c := range []struct {
		name, spec string
		files      []string
		want       string
	}{
		{name: "no file"},
		{name: "the main file", files: []string{main, "# a\n\n" + off},
			want: "m1 warn sysctl: /etc/sysctl.conf line 3 sets net.ipv4.ip_forward to 0, and the cluster needs 1: sysctl -p would cut off this host's pods / remove the line"},
		{name: "ignored", spec: "preflight: {ignore: [sysctl]}", files: []string{main, off}},
		{name: "slashes, a dash, tabs and CRLF", files: []string{main, "\t-net/ipv4/ip_forward\t=0\r\n"}, want: "line 1 sets net.ipv4.ip_forward to 0,"},
		{name: "no spaces, a comment and no last newline", files: []string{main, "net.bridge.bridge-nf-call-iptables=0 # CIS"}, want: "iptables to 0,"},
		{name: "comments and right values", files: []string{main, "#" + off + " ; " + off + "net.ipv4.ip_forward=1 # 0\r\nnet.ipv4.ip_forward_use_pmtu=0\n"}},
		{name: "a later line overrides, by an alias too", files: []string{main, off + "net.ipv4.conf.all.forwarding=1"}},
		{name: "only the last line counts", files: []string{main, off + on + off + "net.ipv4.conf.all.forwarding=0"}, want: "line 4 sets net.ipv4.conf.all.forwarding"},
		{name: "the default for new devices", files: []string{main, "net.ipv4.conf.default.forwarding=0"}, want: "default.forwarding"},
		{name: "a pattern", files: []string{late, "net.ipv4.conf.*.forwarding=0"}, want: "zz my.conf line 1"},
		{name: "a pattern with an exception", files: []string{late, "net.ipv4.conf.*.forwarding=0\n-net.ipv4.conf.all.forwarding"}},
		{name: "keys that this host does not need", files: []string{main, "net.ipv6.conf.all.forwarding=0\nnet.ipv4.vs.conntrack=0"}},
		{name: "files that ours overrides", files: []string{"/etc/sysctl.d/99-sysctl.conf", off, "/usr/lib/sysctl.d/50-default.conf", off}},
		{name: "files after ours", files: []string{late, off, later, off}, want: "sysctl --system or a reboot|zzz.conf line 1"},
		{name: "a later file overrides", files: []string{late, off, later, on}},
		{name: "no file overrides sysctl -p", files: []string{main, off, later, on}, want: "sysctl -p"},
		{name: "a file of the same name hides it", files: []string{"/etc/sysctl.d/zzz.conf", "", later, off}},
	} {
		t.Run(c.name, func(t *testing.T) {
			for _, claimed := range []bool{false, true} {
				s := newSurvey(testCluster(t, "", c.spec), []Host{testHost("m1", 11)})
				s.hosts[0].facts, s.hosts[0].Claimed = probeSysctls(t, c.files), claimed
				expect(t, s.judge(check{"sysctl", judgeSysctl}), c.want)
			}
		})
	}
}

func TestEveryKeyOfOurSysctlFileIsChecked(t *testing.T) {
	worker := testHost("n1", 21)
	worker.NodeIP = append(worker.NodeIP, netip.MustParseAddr("2001:db8::21"))
	s := newSurvey(testCluster(t, "", ""), []Host{worker})
	checked := slices.Concat(s.neededSysctls(s.hosts[0])...)
	for text := range strings.Lines(templates.Text("host/sysctl.conf")) {
		if line := parseSysctlLine("", 0, text); line.value != "" && (line.value != "1" || !slices.Contains(checked, line.key)) {
			t.Errorf("neededSysctls lacks %s", text)
		}
	}
}
