package assets

import (
	"context"
	"os"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/installer/installer/test/internal/process"
)

// distributionVersion is the local registry's. registryVersion is the one that the released installer asks for.
const distributionVersion = "3.1.5"

func (c *Cache) registry(ctx context.Context) error {
	return together(ctx, []func(context.Context) error{c.distribution, c.releasedRegistry})
}

func (c *Cache) distribution(ctx context.Context) error {
	const path = "github.com/distribution/distribution/v3"
	return c.shelveImage(ctx, "docker.io/library/registry:"+distributionVersion, func(_ base, scratch string) (blueprint, error) {
		tree := scratch + "/tree"
		m := module{dir: scratch, stamps: []string{path + "/version.version=v" + distributionVersion}}
		if err := m.require(path + "@v" + distributionVersion); err != nil {
			return blueprint{}, err
		}
		if err := os.WriteFile(scratch+"/main.go", []byte(source("distribution.go.txt")), 0o644); err != nil {
			return blueprint{}, err
		}
		return blueprint{trees: []string{tree}, config: v1.Config{Entrypoint: []string{"registry"}}}, m.build(ctx, tree+"/bin/registry", ".")
	})
}

// releasedRegistry is Debian's build of distribution 2.8.
func (c *Cache) releasedRegistry(ctx context.Context) error {
	return c.shelveImage(ctx, "docker.io/library/registry:"+registryVersion, func(b base, scratch string) (blueprint, error) {
		debian, tree := scratch+"/debian", scratch+"/tree"
		if err := bootstrap(ctx, debian, "extract", "docker-registry"); err != nil {
			return blueprint{}, err
		}
		err := process.Run(ctx, "install", "-D", debian+"/usr/bin/docker-registry", tree+"/usr/local/bin/registry")
		return blueprint{trees: []string{b.libc(), tree}, config: v1.Config{Entrypoint: []string{"registry"}}}, err
	})
}

// apps are images that no host gets unasked. Each has a layer of its own, with its tag in /version.
func (c *Cache) apps(ctx context.Context) error {
	for _, tag := range []string{"1", "2", "3", "4"} {
		err := c.shelveImage(ctx, "lab.test/app:"+tag, func(b base, scratch string) (blueprint, error) {
			tree := scratch + "/tree"
			if err := os.Mkdir(tree, 0o755); err != nil {
				return blueprint{}, err
			}
			plan := blueprint{trees: []string{b.libc(), b.busybox(), tree}, config: v1.Config{Cmd: []string{"sh"}}}
			return plan, os.WriteFile(tree+"/version", []byte(tag), 0o644)
		})
		if err != nil {
			return err
		}
	}
	return nil
}
