package assets

import "context"

// Runc returns the program that container hosts run in. It is the one that the mirror serves.
func (c *Cache) Runc() string {
	return c.shelf("runc-" + runcVersion).File(runcRelease(runcVersion).file)
}

func (c *Cache) runc(ctx context.Context) error       { return c.runcAt(ctx, runcVersion) }
func (c *Cache) containerd(ctx context.Context) error { return c.containerdAt(ctx, containerdVersion) }

func (c *Cache) runcAt(ctx context.Context, version string) error {
	return c.shelveRelease(ctx, "runc-"+version, runcRelease(version), func(file, scratch string) error {
		const path = "github.com/opencontainers/runc"
		if err := c.install(ctx, compilerNeeds()); err != nil {
			return err
		}
		m := module{dir: scratch, cgo: true, tags: "seccomp,urfave_cli_no_docs,netgo,osusergo"}
		if err := m.require(path + "@v" + version); err != nil {
			return err
		}
		return m.build(ctx, file, path)
	})
}

func (c *Cache) containerdAt(ctx context.Context, version string) error {
	return c.shelveRelease(ctx, "containerd-"+version, containerdRelease(version), func(file, scratch string) error {
		const path = "github.com/containerd/containerd/v2"
		m := module{
			dir: scratch, tags: "no_btrfs,no_devmapper,no_zfs,osusergo,netgo,static_build",
			stamps: []string{path + "/version.Version=v" + version},
		}
		if err := m.require(path + "@v" + version); err != nil {
			return err
		}
		if err := m.build(ctx, "tree/bin/", prefixed(path+"/cmd/", "containerd", "ctr", "containerd-shim-runc-v2")...); err != nil {
			return err
		}
		return archive(file, scratch+"/tree", "", nil)
	})
}

func (c *Cache) cniPlugins(ctx context.Context) error {
	return c.shelveRelease(ctx, "cni-plugins-"+cniVersion, cniRelease(), func(file, scratch string) error {
		const path = "github.com/containernetworking/plugins"
		m := module{dir: scratch, stamps: []string{path + "/pkg/utils/buildversion.BuildVersion=v" + cniVersion}}
		if err := m.require(path + "@v" + cniVersion); err != nil {
			return err
		}
		plugins := prefixed(path+"/plugins/", "main/bridge", "main/loopback", "ipam/host-local", "meta/portmap")
		if err := m.build(ctx, "tree/", plugins...); err != nil {
			return err
		}
		return archive(file, scratch+"/tree", "./", nil)
	})
}
