package assets

import "context"

// Firewalls returns a tar archive that adds Debian's firewalld and ufw, both switched off, to a host.
// Only the scenario that needs it has it made.
func (c *Cache) Firewalls(ctx context.Context) (string, error) {
	dir, err := c.ensure(ctx, hostKey("firewalls"), func(out, scratch string) error {
		if err := c.rootfs(ctx); err != nil {
			return err
		}
		if err := bootstrap(ctx, scratch+"/tree", "extract", "firewalld,ufw"); err != nil {
			return err
		}
		return script(ctx, "firewalls.sh", out+"/firewalls.tar", scratch+"/tree", c.RootFS(DefaultImage()))
	})
	return dir + "/firewalls.tar", err
}
