package assets

import (
	"context"

	"github.com/installer/installer/test/internal/process"
)

// DebianContainerd returns a tar archive of Debian's containerd and runc, with its unit, for the hosts of a cluster to adopt.
func (c *Cache) DebianContainerd(ctx context.Context) (string, error) {
	dir, err := c.ensure(ctx, hostKey("containerd"), func(out, scratch string) error {
		if err := c.rootfs(ctx); err != nil {
			return err
		}
		if err := bootstrap(ctx, scratch+"/tree", "extract", "containerd,runc"); err != nil {
			return err
		}
		return process.Run(ctx, "tar", "-cf", out+"/containerd.tar", "-C", scratch+"/tree", "--transform", "s|^lib/|usr/lib/|",
			"usr/bin/containerd", "usr/bin/containerd-shim-runc-v2", "usr/bin/ctr", "usr/sbin/runc", "lib/systemd/system/containerd.service")
	})
	return dir + "/containerd.tar", err
}
