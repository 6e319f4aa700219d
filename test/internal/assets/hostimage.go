package assets

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/installer/installer/test/internal/process"
)

// NetworkTool names what gives a VM its addresses.
type NetworkTool int

// A container's network is always set up from outside.
const (
	ByIPCommand NetworkTool = iota
	ByNetworkd
	ByNetworkManager
)

// HostImage is a kind of host. The zero value is not one: use DefaultImage or FindImage.
type HostImage struct {
	Name string
	// Arch is written as Go and Debian write it.
	Arch string
	// VMOnly says that it needs a kernel of its own.
	VMOnly  bool
	Network NetworkTool
	// Resolved says that systemd-resolved stands between programs and the resolver.
	Resolved bool
	// CloudInit says that cloud-init puts the operator's key in place. With a User, root's login only names that user.
	CloudInit bool
	User      string
	// Audits says that the kernel's audit log is wanted, for the denials of a security module.
	Audits        bool
	KernelOptions string

	suite, packages string
	// setup names the scripts that finish its root folder, and vmSetup those that run once a VM's modules are in it.
	setup, vmSetup []string
}

// barePackages is what every further image has: no more than a cloud image can be trusted to.
const barePackages = "systemd,systemd-sysv,libpam-systemd,dbus,udev,openssh-server,iproute2,kmod,procps,curl,libseccomp2,iputils-ping,"

// DefaultImage is what a host is unless told otherwise.
func DefaultImage() HostImage {
	return HostImage{Name: "debian12", Arch: "amd64", suite: suite, packages: hostPackages}
}

func hostImages() []HostImage {
	return []HostImage{
		DefaultImage(),
		{
			Name: "debian13", Arch: "amd64", Network: ByNetworkd, Resolved: true, CloudInit: true,
			suite: "trixie", packages: barePackages + "sudo,systemd-resolved,cloud-init,ufw,nftables", setup: []string{"cloud-init.sh"},
		},
		{
			Name: "ubuntu", Arch: "amd64", VMOnly: true, Network: ByNetworkd, Resolved: true, CloudInit: true, User: "ubuntu", Audits: true,
			suite: "sid", packages: barePackages + "sudo,sudo-rs,rust-coreutils,apparmor,systemd-resolved,cloud-init,iptables,nftables",
			setup: []string{"cloud-init.sh", "ubuntu.sh"},
		},
		{
			Name: "rhel", Arch: "amd64", VMOnly: true, Network: ByNetworkManager, Audits: true, KernelOptions: "security=selinux",
			suite: "trixie", packages: barePackages + "sudo,selinux-policy-default,policycoreutils,selinux-utils,firewalld,network-manager,nftables",
			vmSetup: []string{"rhel.sh"},
		},
		{Name: ARM64, Arch: ARM64, VMOnly: true, suite: suite, packages: hostPackages, vmSetup: []string{"arm64.sh"}},
	}
}

// FindImage returns the image of that name.
func FindImage(name string) (HostImage, error) {
	var names []string
	for _, image := range hostImages() {
		if image.Name == name {
			return image, nil
		}
		names = append(names, image.Name)
	}
	return HostImage{}, fmt.Errorf("the lab has no image %q: it has %s", name, strings.Join(names, ", "))
}

// IsDefault reports whether it is the image that Prepare makes.
func (i HostImage) IsDefault() bool { return i.Name == DefaultImage().Name }

// key changes with the packages and the scripts, so that editing either remakes the part.
func (i HostImage) key(kind string, scripts []string) string {
	if i.IsDefault() {
		return hostKey(kind)
	}
	recipe := i.suite + i.packages
	for _, name := range scripts {
		recipe += source(name)
	}
	return fmt.Sprintf("%s-%s-%.4x", kind, i.Name, sha256.Sum256([]byte(recipe)))
}

func (i HostImage) rootKey() string { return i.key("rootfs", i.setup) }
func (i HostImage) vmKey() string   { return i.key("vm", slices.Concat(i.setup, i.vmSetup)) }

// PrepareImage makes what is missing to boot the image as a container, or as a VM.
func (c *Cache) PrepareImage(ctx context.Context, image HostImage, vm bool) error {
	needs := labNeeds(vm)
	if image.Arch == ARM64 {
		needs = append(needs, need{"qemu-system-arm", "qemu-system-aarch64"})
	}
	if err := c.install(ctx, needs); err != nil {
		return err
	}
	if vm {
		return c.vmOf(ctx, image)
	}
	return c.rootOf(ctx, image)
}

func (c *Cache) rootOf(ctx context.Context, image HostImage) error {
	if image.IsDefault() {
		return c.rootfs(ctx)
	}
	_, err := c.ensure(ctx, image.rootKey(), func(out, _ string) error {
		err := image.bootstrap(ctx, out, "minbase", image.packages, "--dpkgopt=force-unsafe-io",
			"--dpkgopt=path-exclude=/usr/share/doc/*", "--dpkgopt=path-exclude=/usr/share/man/*", "--dpkgopt=path-exclude=/usr/share/locale/*")
		if err != nil {
			return err
		}
		if err := forgetIdentity(out); err != nil {
			return err
		}
		return scripts(ctx, image.setup, out)
	})
	return err
}

func scripts(ctx context.Context, names []string, root string) error {
	for _, name := range names {
		if err := script(ctx, name, root); err != nil {
			return err
		}
	}
	return nil
}

var debianArchive = regexp.MustCompile(`(?m)^(?:URIs:|deb(?: \[.*\])?) +(\S+/debian)/?(?: |$)`)

// bootstrap puts packages of the image's suite in dir, from the archive that the machine uses and under its rule for old indexes.
func (i HostImage) bootstrap(ctx context.Context, dir, variant, packages string, options ...string) error {
	if i.IsDefault() {
		return bootstrap(ctx, dir, variant, packages, options...)
	}
	archive := "http://deb.debian.org/debian"
	for _, sources := range aptSources() {
		text, _ := os.ReadFile(sources)
		if match := debianArchive.FindSubmatch(text); match != nil {
			archive = string(match[1])
			break
		}
	}
	settings, err := process.Output(process.Command(ctx, "apt-config", "dump", "Acquire::Check-Valid-Until", "Acquire::Check-Date"))
	if err != nil {
		return err
	}
	for setting := range strings.Lines(settings) {
		options = append(options, "--aptopt="+strings.TrimSpace(setting))
	}
	return mmdebstrap(ctx, variant, packages, append(options, "--architectures="+i.Arch, i.suite, dir,
		"deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] "+archive+" "+i.suite+" main"))
}
