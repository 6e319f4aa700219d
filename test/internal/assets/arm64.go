package assets

import (
	"context"
	"fmt"
	"os"
	"path"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/installer/installer/test/internal/mirror"
	"github.com/installer/installer/test/internal/process"
)

// ARM64 is the one architecture besides the machine's. Only workers have it, in emulated VMs.
const ARM64 = "arm64"

// arm64Parts makes what such a worker needs. No program of it is run here, so the machine needs no binfmt handler.
type arm64Parts struct{ cache *Cache }

// ARM64Mirror returns the shelves that a lab with an arm64 host serves before those of Mirror. Other labs do not serve them,
// since a second platform gives a tag another digest.
func (c *Cache) ARM64Mirror() string { return c.path("mirror-arm64") }

// PrepareMirror adds what hosts of the image download, if they differ in that from the default. Prepare has to come first.
func (c *Cache) PrepareMirror(ctx context.Context, image HostImage, v Version) error {
	if image.Arch != ARM64 {
		return nil
	}
	references, err := c.imageList(ctx, v)
	if err != nil {
		return err
	}
	a := arm64Parts{c}
	var jobs []func(context.Context) error
	for _, reference := range append(references, etcdImage+installersEtcd(v), flannelImage, "registry.k8s.io/networking/kube-network-policies:"+policiesTag, busyboxImage) {
		jobs = append(jobs, func(ctx context.Context) error { return a.image(ctx, v, reference) })
	}
	for r, build := range a.releases(v) {
		jobs = append(jobs, func(ctx context.Context) error { return a.release(ctx, r, build) })
	}
	return together(ctx, jobs)
}

func (a arm64Parts) shelve(ctx context.Context, name string, fill func(shelf mirror.Shelf, scratch string) error) error {
	key := "mirror-arm64/" + strings.NewReplacer("/", "_", ":", "-").Replace(name)
	_, err := a.cache.ensure(ctx, key, func(out, scratch string) error { return fill(mirror.Shelf(out), scratch) })
	return err
}

// releaseRecipe makes a published file, and returns its path.
type releaseRecipe func(ctx context.Context, scratch string) (string, error)

// releases gives the recipe of each download, by its counterpart for amd64.
func (a arm64Parts) releases(v Version) map[release]releaseRecipe {
	compiled := func(name string) releaseRecipe {
		return func(ctx context.Context, _ string) (string, error) {
			bin, err := a.kubernetes(ctx, v)
			return bin + "/" + name, err
		}
	}
	return map[release]releaseRecipe{
		kubernetesRelease(v, "kubeadm"): compiled("kubeadm"),
		kubernetesRelease(v, "kubelet"): compiled("kubelet"),
		kubernetesRelease(v, "kubectl"): func(_ context.Context, scratch string) (string, error) {
			return scratch + "/kubectl", placeholder(scratch, "kubectl")
		},
		crictlRelease(): func(_ context.Context, scratch string) (string, error) {
			if err := placeholder(scratch+"/tree", "crictl"); err != nil {
				return "", err
			}
			return scratch + "/release", archive(scratch+"/release", scratch+"/tree", "", nil)
		},
		runcRelease(runcVersion): func(ctx context.Context, scratch string) (string, error) {
			return scratch + "/debian/usr/sbin/runc", a.extract(ctx, suite, scratch+"/debian", "runc")
		},
		containerdRelease(containerdVersion): a.fromSid("bin/", "/usr/bin/", "containerd", "ctr", "containerd-shim-runc-v2"),
		cniRelease():                         a.fromSid("./", "/usr/lib/cni/", "bridge", "loopback", "host-local", "portmap"),
	}
}

func (a arm64Parts) release(ctx context.Context, amd64 release, build releaseRecipe) error {
	r := release{strings.ReplaceAll(amd64.file, "amd64", ARM64), strings.ReplaceAll(amd64.checksum, "amd64", ARM64), amd64.style}
	return a.shelve(ctx, r.file, func(shelf mirror.Shelf, scratch string) error {
		if official := a.cache.Official(); official != nil {
			return official.download(ctx, shelf, r)
		}
		file, err := build(ctx, scratch)
		if err != nil {
			return err
		}
		if err := r.publish(shelf, file); err != nil || r.checksum != amd64.checksum {
			return err
		}
		return a.keepChecksum(shelf, amd64)
	})
}

// keepChecksum puts the line for amd64 back into a file of checksums that both architectures share.
func (a arm64Parts) keepChecksum(shelf mirror.Shelf, amd64 release) error {
	file, err := mirror.Mirror(a.cache.Mirror()).File(amd64.checksum)
	if err != nil {
		return err
	}
	theirs, err := os.ReadFile(file)
	if err != nil {
		return err
	}
	ours, err := os.ReadFile(shelf.File(amd64.checksum))
	if err != nil {
		return err
	}
	const end = "-----BEGIN PGP SIGNATURE"
	digest, _ := amd64.digestIn(string(theirs))
	return shelf.AddFile(amd64.checksum, strings.NewReader(strings.Replace(string(ours), end, digest+"  "+path.Base(amd64.file)+"\n"+end, 1)))
}

// placeholder stands for a program that a bundle must hold and no worker has to run.
func placeholder(dir, name string) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	return os.WriteFile(dir+"/"+name, fmt.Appendf(nil, "#!/bin/sh\necho 'the lab does not build %s for arm64' >&2\nexit 1\n", name), 0o755)
}

func (a arm64Parts) extract(ctx context.Context, suite, dir, packages string) error {
	return HostImage{Arch: ARM64, suite: suite}.bootstrap(ctx, dir, "extract", packages)
}

// fromSid archives programs of the only suite that has containerd 2.
func (a arm64Parts) fromSid(prefix, folder string, programs ...string) releaseRecipe {
	return func(ctx context.Context, scratch string) (string, error) {
		debian, err := a.cache.ensure(ctx, "runtime-sid-arm64", func(out, _ string) error {
			return a.extract(ctx, "sid", out, "containerd,containernetworking-plugins")
		})
		if err != nil {
			return "", err
		}
		tree, file := scratch+"/tree", scratch+"/release"
		if err := process.Run(ctx, "install", append([]string{"-D", "-t", tree}, prefixed(debian+folder, programs...)...)...); err != nil {
			return "", err
		}
		return file, archive(file, tree, prefix, nil)
	}
}

func (a arm64Parts) kubernetes(ctx context.Context, v Version) (string, error) {
	return a.cache.ensure(ctx, "programs-"+v.number()+"-arm64", func(out, scratch string) error {
		return a.cache.compileKubernetes(ctx, module{dir: scratch, arch: ARM64}, v, out, []string{"kubeadm", "kubelet", "kube-proxy"})
	})
}

func (a arm64Parts) image(ctx context.Context, v Version, reference string) error {
	return a.shelve(ctx, reference, func(shelf mirror.Shelf, scratch string) error {
		image, err := a.obtain(ctx, v, reference, scratch)
		if err != nil {
			return err
		}
		return shelf.AddPlatform(mirror.Mirror(a.cache.Mirror()), reference, ARM64, image)
	})
}

func (a arm64Parts) obtain(ctx context.Context, v Version, reference, scratch string) (v1.Image, error) {
	if official := a.cache.Official(); official != nil && reference != busyboxImage {
		return official.pull(ctx, reference, ARM64)
	}
	b, err := a.base(ctx)
	if err != nil {
		return nil, err
	}
	plan, err := a.design(ctx, v, reference, b, scratch)
	if err != nil {
		return nil, err
	}
	return plan.assemble(scratch, ARM64)
}

func (a arm64Parts) design(ctx context.Context, v Version, reference string, b base, scratch string) (blueprint, error) {
	tree := scratch + "/tree"
	name, _, _ := strings.Cut(path.Base(reference), ":")
	switch name {
	case "busybox":
		return b.busyboxImage(), nil
	case "pause":
		if err := a.cache.install(ctx, crossCompilerNeeds()); err != nil {
			return blueprint{}, err
		}
		return pauseImage(ctx, "aarch64-linux-gnu-gcc", tree)
	case "coredns":
		return b.corednsImage(tree), buildCoreDNS(ctx, module{dir: scratch, arch: ARM64}, tree)
	case "flannel":
		// It needs no C here: that is for the udp backend, which only amd64 has.
		return b.flannelImage(tree), buildFlanneld(ctx, module{dir: scratch, arch: ARM64}, tree)
	case "kube-proxy":
		bin, err := a.kubernetes(ctx, v)
		if err != nil {
			return blueprint{}, err
		}
		return blueprint{trees: []string{b.network(), tree}}, process.Run(ctx, "install", "-D", "-t", tree+"/usr/local/bin", bin+"/"+name)
	}
	return blueprint{trees: []string{tree}}, placeholder(tree+"/usr/local/bin", name)
}

func crossCompilerNeeds() []need {
	return []need{{"gcc-aarch64-linux-gnu", "aarch64-linux-gnu-gcc"}, {"libc6-dev-arm64-cross", "/usr/aarch64-linux-gnu/include/stdio.h"}}
}

func (a arm64Parts) base(ctx context.Context) (base, error) {
	native, err := a.cache.base(ctx)
	if err != nil {
		return "", err
	}
	dir, err := a.cache.ensure(ctx, "base-"+suite+"-arm64", func(out, _ string) error {
		b := base(out)
		if err := a.extract(ctx, suite, b.network(), basePackages); err != nil {
			return err
		}
		return script(ctx, "base.sh", b.network(), b.libc(), b.busybox(), "aarch64-linux-gnu", "lib/ld-linux-aarch64.so.1", native.busybox())
	})
	return base(dir), err
}

// root makes a VM's kernel, initramfs and scratch/root. That is the default image, which dpkg has configured, with arm64's
// files of the same packages laid over it: an emulated dpkg would take minutes to reach the same /etc.
func (a arm64Parts) root(ctx context.Context, out, scratch string) error {
	if err := a.cache.rootfs(ctx); err != nil {
		return err
	}
	configured := a.cache.RootFS(DefaultImage())
	packages, err := process.Output(process.Command(ctx, "dpkg-query", "--admindir="+configured+"/var/lib/dpkg", "--show", "--showformat=${Package},"))
	if err != nil {
		return err
	}
	if err := a.extract(ctx, suite, scratch+"/kernel", packages+"linux-image-cloud-arm64"); err != nil {
		return err
	}
	b, err := a.base(ctx)
	if err != nil {
		return err
	}
	if err := script(ctx, "vm.sh", out, scratch, configured, b.libc(), b.busybox()); err != nil {
		return err
	}
	return script(ctx, "arm64.sh", scratch+"/root", scratch+"/kernel")
}
