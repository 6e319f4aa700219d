// Package distro words the command that installs a missing program or kernel module on a host's distribution.
package distro

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/installer/installer/runtime/internal/lists"
)

// family is a group of distributions that name their packages alike.
type family int

const (
	other family = iota
	debian
	redHat
	suse
	arch
)

// Distribution is what its os-release and programs tell of a host. The zero value is an unknown one.
type Distribution struct {
	version string
	// names are its ID, those that it is like, and the package managers that it has.
	names []string
}

// Parse reads what the scripts print: VERSION_ID, ID, ID_LIKE and the package managers.
func Parse(words []string) Distribution {
	if len(words) == 0 {
		return Distribution{}
	}
	return Distribution{words[0], words[1:]}
}

func (d Distribution) is(name string) bool { return slices.Contains(d.names, name) }

// family goes by the first name that it knows, since a host may have another family's package manager too.
func (d Distribution) family() family {
	for _, name := range d.names {
		switch name {
		case "debian", "ubuntu", "apt-get":
			return debian
		case "rhel", "fedora", "centos", "dnf", "tdnf", "yum":
			return redHat
		case "suse", "opensuse", "sles", "zypper":
			return suse
		case "arch", "pacman":
			return arch
		}
	}
	return other
}

// command installs the packages. It is empty for an unknown family.
func (d Distribution) command(packages ...string) string {
	var install string
	switch f := d.family(); {
	case f == debian:
		install = "apt-get install"
	case f == redHat && !d.is("dnf") && d.is("tdnf"):
		install = "tdnf install"
	case f == redHat && !d.is("dnf") && d.is("yum"):
		install = "yum install"
	case f == redHat:
		install = "dnf install"
	case f == suse && d.is("transactional-update"):
		install = "transactional-update --apply pkg install"
	case f == suse:
		install = "zypper install"
	case f == arch:
		install = "pacman -S"
	default:
		return ""
	}
	return install + " " + strings.Join(packages, " ")
}

// packageOf is the program's own name unless it is listed.
func (d Distribution) packageOf(program string) string {
	by := func(usual string, exceptions map[family]string) string { return cmp.Or(exceptions[d.family()], usual) }
	switch program {
	case "sha256sum", "base64", "timeout", "head", "stat", "readlink", "mktemp", "sync", "cp", "uname", "chcon":
		return "coreutils"
	case "flock", "nsenter", "unshare", "setsid":
		return "util-linux"
	case "mount", "umount", "losetup":
		return by("util-linux", map[family]string{debian: "mount"})
	case "getent":
		return by("glibc", map[family]string{debian: "libc-bin", redHat: "glibc-common"})
	case "ip":
		return by("iproute2", map[family]string{redHat: "iproute"})
	case "apparmor_parser":
		return by("apparmor", map[family]string{suse: "apparmor-parser"})
	case "systemctl", "systemd-socket-activate":
		return "systemd"
	case "restorecon", "setfiles":
		return "policycoreutils"
	case "semanage":
		return "policycoreutils-python-utils"
	case "awk":
		return "gawk"
	case "modprobe":
		return "kmod"
	case "nft":
		return "nftables"
	}
	return program
}

// InstallPrograms is the remedy for programs that the host lacks.
func (d Distribution) InstallPrograms(programs ...string) string {
	packages := lists.Union(lists.Map(programs, d.packageOf))
	if command := d.command(packages...); command != "" {
		return "run " + command
	}
	return "install the distribution's packages, usually named " + strings.Join(packages, ", ")
}

// InstallModules is the remedy for modules that the running kernel, of this release, lacks.
func (d Distribution) InstallModules(release string) string {
	var command string
	switch f := d.family(); {
	case release == "":
	case d.is("ubuntu") && d.names[0] == "ubuntu" && d.version >= "25.10": // It has no extra package any more.
		command = d.command("--reinstall", "linux-modules-"+release)
	case d.is("ubuntu"):
		command = d.command("linux-modules-extra-" + release)
	case f == debian:
		command = d.command("--reinstall", "linux-image-"+release)
	case f == redHat && strings.Contains(release, "uek"):
		command = d.command("kernel-uek-modules-extra-" + release)
	case f == redHat:
		command = d.command("kernel-modules-extra-" + release)
	case f == suse: // Minimal images have a kernel with fewer modules, which the full one replaces.
		command = d.command("kernel-default", "-kernel-default-base") + " and reboot"
	}
	if command == "" {
		return "install the running kernel's extra modules, or boot a kernel that has it"
	}
	return fmt.Sprintf("run %s, or boot a kernel that has it", command)
}

// Explain words the last line of lib.sh's need: "lacks PROGRAM... on WORDS", with the words that Parse reads.
// It is empty for any other output.
func Explain(output string) string {
	line, ok := strings.CutPrefix(output[strings.LastIndexByte(output, '\n')+1:], "lacks ")
	missing, host, complete := strings.Cut(line, " on ")
	if !ok || !complete {
		return ""
	}
	programs := strings.Fields(missing)
	return fmt.Sprintf("the host lacks programs that the installer needs: %s\n  %s, then run the same command again",
		strings.Join(programs, ", "), Parse(strings.Fields(host)).InstallPrograms(programs...))
}
