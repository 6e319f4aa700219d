package assets

import (
	"context"
	"errors"
	"os"
)

// Proxies returns a folder with Debian's tinyproxy and socat, which need only libraries that a host has.
// Only the scenario that needs it has it made.
func (c *Cache) Proxies(ctx context.Context) (string, error) {
	return c.ensure(ctx, "proxies-"+suite, func(out, scratch string) error {
		if err := bootstrap(ctx, scratch+"/tree", "extract", "tinyproxy-bin,socat"); err != nil {
			return err
		}
		bin := scratch + "/tree/usr/bin"
		return errors.Join(os.Rename(bin+"/tinyproxy", out+"/tinyproxy"), os.Rename(bin+"/socat", out+"/socat"))
	})
}
