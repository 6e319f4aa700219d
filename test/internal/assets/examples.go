package assets

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/installer/installer/test/internal/mirror"
)

// The add-ons of examples/, as Go modules.
const (
	metricsServerModule = "sigs.k8s.io/metrics-server@v0.8.1"
	localPathModule     = "github.com/rancher/local-path-provisioner@v0.0.37"
	metalLBModule       = "go.universe.tf/metallb@v0.16.2"
	ciliumModule        = "github.com/cilium/cilium@v1.20.5"
)

// PrepareExamples adds to the mirror what these folders of examples/ name. Charts and manifests are those in the projects' Go modules.
func (c *Cache) PrepareExamples(ctx context.Context, names []string) error {
	examples := map[string]func(context.Context) error{
		"metrics-server": c.metricsServer, "local-path": c.localPath, "metallb": c.metalLB, "cilium": c.cilium,
	}
	for _, name := range names {
		prepare, known := examples[name]
		if !known {
			return fmt.Errorf("there is no example %q: choose from %s", name, strings.Join(slices.Sorted(maps.Keys(examples)), ", "))
		}
		if err := prepare(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (c *Cache) metricsServer(ctx context.Context) error {
	const archive = "github.com/kubernetes-sigs/metrics-server/releases/download/metrics-server-helm-chart-3.13.0/metrics-server-3.13.0.tgz"
	return errors.Join(
		c.shelveFrom(ctx, metricsServerModule, chart{"charts", "metrics-server", "3.13.0"}.inRepository("kubernetes-sigs.github.io/metrics-server", archive)),
		c.shelveProgram(ctx, "registry.k8s.io/metrics-server/metrics-server:v0.8.1", metricsServerModule, "/cmd/metrics-server", "/metrics-server",
			v1.Config{Entrypoint: []string{"/metrics-server"}, User: "65534"}))
}

func (c *Cache) localPath(ctx context.Context) error {
	return errors.Join(
		c.shelveFrom(ctx, localPathModule, chart{"deploy/chart", "local-path-provisioner", "0.0.37"}.inRegistry("ghcr.io/rancher/local-path-provisioner/charts")),
		c.shelveProgram(ctx, "docker.io/rancher/local-path-provisioner:v0.0.37", localPathModule, "", "/usr/bin/local-path-provisioner", v1.Config{}),
		c.shelveImage(ctx, "docker.io/library/busybox:1.37.0", func(b base, _ string) (blueprint, error) { return b.busyboxImage(), nil }))
}

func (c *Cache) metalLB(ctx context.Context) error {
	const manifest = "/config/manifests/metallb-native.yaml"
	err := c.shelveFrom(ctx, metalLBModule, func(shelf mirror.Shelf, source, _ string) error {
		text, err := os.ReadFile(source + manifest)
		if err != nil {
			return err
		}
		return shelf.AddFile("raw.githubusercontent.com/metallb/metallb/v0.16.2"+manifest, bytes.NewReader(text))
	})
	for _, name := range []string{"/controller", "/speaker"} {
		err = errors.Join(err, c.shelveProgram(ctx, "quay.io/metallb"+name+":v0.16.2", metalLBModule, name, name, v1.Config{Entrypoint: []string{name}}))
	}
	return err
}

// cilium has no Envoy, which is not written in Go.
func (c *Cache) cilium(ctx context.Context) error {
	const path = "github.com/cilium/cilium"
	build := func(scratch, out string, packages ...string) (source string, err error) {
		m := module{dir: scratch, tags: "osusergo,ipam_provider_operator", stamps: []string{path + "/pkg/version.ciliumVersion=1.20.5"}}
		if err := m.require(ciliumModule); err != nil {
			return "", err
		}
		if err := m.build(ctx, out, prefixed(path+"/", packages...)...); err != nil {
			return "", err
		}
		return m.download(ctx, ciliumModule)
	}
	agent := func(b base, scratch string) (blueprint, error) {
		tree := scratch + "/tree"
		plan := blueprint{trees: []string{b.network(), b.busybox(), tree}, config: v1.Config{WorkingDir: "/home/cilium"}}
		err := debianPrograms(ctx, scratch, tree, "clang-19,iproute2,bash,util-linux,mount", "/usr/lib/llvm-19/bin/clang", "/bin/ip", "/bin/bash", "/usr/bin/nsenter", "/bin/mount")
		if err != nil {
			return plan, err
		}
		source, err := build(scratch, tree+"/built/", "daemon", "cilium-dbg", "cilium-health/responder", "tools/mount", "tools/sysctlfix", "plugins/cilium-cni")
		if err != nil {
			return plan, err
		}
		return plan, script(ctx, "cilium.sh", tree, source)
	}
	operator := func(_ base, scratch string) (blueprint, error) {
		_, err := build(scratch, scratch+"/tree/usr/bin/cilium-operator-generic", "operator")
		return blueprint{trees: []string{scratch + "/tree"}}, err
	}
	return errors.Join(
		c.shelveFrom(ctx, ciliumModule, chart{"install/kubernetes", "cilium", "1.20.5"}.inRepository("helm.cilium.io", "helm.cilium.io/cilium-1.20.5.tgz")),
		c.shelveImage(ctx, "quay.io/cilium/cilium:v1.20.5", agent),
		c.shelveImage(ctx, "quay.io/cilium/operator-generic:v1.20.5", operator))
}

// shelveProgram makes an image with one program of a module, whose package is in folder.
func (c *Cache) shelveProgram(ctx context.Context, reference, pathAtVersion, folder, file string, config v1.Config) error {
	return c.shelveImage(ctx, reference, func(_ base, scratch string) (blueprint, error) {
		m, tree := module{dir: scratch}, scratch+"/tree"
		if err := m.require(pathAtVersion); err != nil {
			return blueprint{}, err
		}
		path, _, _ := strings.Cut(pathAtVersion, "@")
		return blueprint{trees: []string{tree}, config: config}, m.build(ctx, tree+file, path+folder)
	})
}

// publisher fills a shelf from the folder of a module's source.
type publisher func(shelf mirror.Shelf, source, scratch string) error

func (c *Cache) shelveFrom(ctx context.Context, pathAtVersion string, publish publisher) error {
	return c.shelve(ctx, strings.NewReplacer("/", "_", "@", "-").Replace(pathAtVersion)+"-files", func(shelf mirror.Shelf, scratch string) error {
		m := module{dir: scratch}
		if err := m.require(); err != nil {
			return err
		}
		source, err := m.download(ctx, pathAtVersion)
		if err != nil {
			return err
		}
		return publish(shelf, source, scratch)
	})
}

// chart is a Helm chart, in the folder parent/name of a module.
type chart struct{ parent, name, version string }

func (h chart) pack(source, scratch string) ([]byte, error) {
	if err := archive(scratch+"/chart.tgz", source+"/"+h.parent+"/"+h.name, h.name+"/", nil); err != nil {
		return nil, err
	}
	return os.ReadFile(scratch + "/chart.tgz")
}

// inRepository takes the official addresses of the repository and of the chart's archive, less "https://".
func (h chart) inRepository(repository, address string) publisher {
	return func(shelf mirror.Shelf, source, scratch string) error {
		packed, err := h.pack(source, scratch)
		if err != nil {
			return err
		}
		index := fmt.Sprintf("apiVersion: v1\nentries:\n  %s:\n    - {apiVersion: v2, name: %[1]s, version: %s, digest: %x, urls: [%q]}\n",
			h.name, h.version, sha256.Sum256(packed), "https://"+address)
		return errors.Join(shelf.AddFile(address, bytes.NewReader(packed)), shelf.AddFile(repository+"/index.yaml", strings.NewReader(index)))
	}
}

func (h chart) inRegistry(prefix string) publisher {
	return func(shelf mirror.Shelf, source, scratch string) error {
		packed, err := h.pack(source, scratch)
		if err != nil {
			return err
		}
		return shelf.AddChart(prefix+"/"+h.name, h.version, packed)
	}
}
