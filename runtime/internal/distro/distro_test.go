package distro

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/installer/installer/templates"
)

func TestTheRemedyIsTheDistributionsOwnCommand(t *testing.T) {
	for _, c := range []struct{ host, kernel, programs, modules string }{
		{"12 debian apt-get dnf", "6.1.0-18-amd64", "run apt-get install coreutils iproute2 mount", "apt-get install --reinstall linux-image-6.1.0-18-amd64,"},
		{"24.04 ubuntu debian apt-get", "6.8.0-31-generic", "apt-get install", "apt-get install linux-modules-extra-6.8.0-31-generic,"},
		{"26.04 ubuntu debian apt-get", "7.0.0-5-generic", "apt-get install", "--reinstall linux-modules-7.0.0-5-generic,"},
		{"10.0 rocky rhel centos fedora dnf yum", "6.12.0-55.el10_0.x86_64", "run dnf install coreutils iproute util-linux", "dnf install kernel-modules-extra-6.12.0-55.el10_0.x86_64,"},
		{"9.5 ol fedora dnf", "5.15.0-302.el9uek.x86_64", "dnf install", "kernel-uek-modules-extra-5.15"},
		{"2 amzn centos rhel fedora yum", "5.10.0", "yum install", "yum install"},
		{"3.0 azurelinux tdnf", "6.6.0", "tdnf install", "tdnf install"},
		{"15.6 opensuse-leap suse opensuse zypper", "6.4.0-default", "run zypper install coreutils iproute2 util-linux", "zypper install kernel-default -kernel-default-base and reboot"},
		{"- arch pacman", "6.9.0", "pacman -S", "install the running kernel's"},
		{"", "6.9.0", "usually named coreutils, iproute2, util-linux", "install the running kernel's"},
	} {
		d := Parse(strings.Fields(c.host))
		if got := d.InstallPrograms("cp", "head", "ip", "losetup"); !strings.Contains(got, c.programs) {
			t.Errorf("%s: got %q", c.host, got)
		}
		if got := d.InstallModules(c.kernel); !strings.Contains(got, c.modules) {
			t.Errorf("%s: got %q", c.host, got)
		}
	}
}

func TestWhatAScriptNeedsIsExplained(t *testing.T) {
	output, err := exec.Command("sh", "-c", templates.Text("scripts/lib.sh")+"need sh; need sh no-such-a no-such-b; echo went on").CombinedOutput()
	text := Explain("noise\n" + strings.TrimSpace(string(output)))
	if err == nil || !strings.Contains(text, "needs: no-such-a, no-such-b\n") {
		t.Errorf("got %q from %q, %v", text, output, err)
	}
	if text := Explain("sh: lacks nothing on purpose"); text != "" {
		t.Error(text)
	}
}
