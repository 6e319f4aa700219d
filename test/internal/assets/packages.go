package assets

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"

	"github.com/installer/installer/test/internal/process"
)

// need is a Debian package, and the program or file that shows it is there.
type need struct{ pkg, sign string }

func labNeeds(vms bool) []need {
	needs := []need{
		{"iproute2", "ip"}, {"nftables", "nft"}, {"mmdebstrap", "mmdebstrap"},
		{"debian-archive-keyring", "/usr/share/keyrings/debian-archive-keyring.gpg"},
	}
	if vms {
		needs = append(needs, need{"qemu-system-x86", "qemu-system-x86_64"}, need{"e2fsprogs", "mkfs.ext4"}, need{"cpio", "cpio"})
	}
	return needs
}

func compilerNeeds() []need {
	return []need{
		{"gcc", "gcc"}, {"libc6-dev", "/usr/include/stdio.h"}, {"pkg-config", "pkg-config"}, {"libseccomp-dev", "/usr/include/seccomp.h"},
	}
}

func missing(needs []need) (packages []string) {
	for _, n := range needs {
		if _, err := exec.LookPath(n.sign); err != nil && (!strings.HasPrefix(n.sign, "/") || !exists(n.sign)) {
			packages = append(packages, n.pkg)
		}
	}
	return packages
}

func (c *Cache) install(ctx context.Context, needs []need) error {
	if len(missing(needs)) == 0 {
		return nil
	}
	unlock, err := process.Lock(ctx, c.path("work/apt.lock"))
	if err != nil {
		return err
	}
	defer unlock()
	packages := missing(needs)
	if len(packages) == 0 {
		return nil
	}
	list := strings.Join(packages, " ")
	fmt.Fprintf(c.Log, "lab: installing %s\n", list)
	// One broken source fails the update, and need not stop the install.
	if err := process.Run(ctx, "apt-get", "update", "-qq"); err != nil {
		fmt.Fprintf(c.Log, "lab: %v\n", err)
	}
	options := []string{"install", "-y", "-qq", "--no-install-recommends", "-o", "DPkg::Lock::Timeout=300"}
	cmd := process.Command(ctx, "apt-get", append(options, packages...)...)
	cmd.Env = append(os.Environ(), "DEBIAN_FRONTEND=noninteractive")
	if _, err := process.Output(cmd); err != nil {
		return fmt.Errorf("the lab needs %s; install them, then run the same command again: %w", list, err)
	}
	return nil
}
