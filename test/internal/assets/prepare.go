package assets

import (
	"context"
	"fmt"
	"regexp"
	"runtime"
	"strings"

	"golang.org/x/sync/errgroup"
)

// The versions that the installer asks for.
const (
	containerdVersion = "2.3.8"
	runcVersion       = "1.4.5"
	cniVersion        = "1.9.1"
	flannelVersion    = "0.28.11"
	registryVersion   = "2.8.3"
	corednsVersion    = "1.14.7"
)

// Version is a release of Kubernetes, with its leading v.
type Version string

// DefaultKubernetes is what a lab gets unless told otherwise.
const DefaultKubernetes Version = "v1.34.3"

var versionPattern = regexp.MustCompile(`^v?(1\.[1-9][0-9]\.(?:0|[1-9][0-9]*))$`)

// ParseVersion reads a release such as v1.34.3, with or without the v.
func ParseVersion(text string) (Version, error) {
	match := versionPattern.FindStringSubmatch(text)
	if match == nil {
		return "", fmt.Errorf("%q is not a Kubernetes release: write it in full, like %s", text, DefaultKubernetes)
	}
	return Version("v" + match[1]), nil
}

func (v Version) number() string { return strings.TrimPrefix(string(v), "v") }

// Wants says what a lab is to be able to do.
type Wants struct {
	Kubernetes []Version
	VMs        bool
	// Minimal leaves out what a cluster with no registry and no network policies does not download.
	Minimal bool
}

// Prepare makes whatever is missing for such a lab, and installs the packages that the lab needs.
func (c *Cache) Prepare(ctx context.Context, wants Wants) error {
	if runtime.GOARCH != "amd64" {
		return fmt.Errorf("the lab runs only on amd64, and this machine is %s", runtime.GOARCH)
	}
	if err := c.install(ctx, labNeeds(wants.VMs)); err != nil {
		return err
	}
	return makeParts(ctx, c.Log, c.parts(wants))
}

// parts lists first what mostly waits for downloads, so that the first compiler has the CPUs to itself.
func (c *Cache) parts(wants Wants) []part {
	parts := []part{{"the hosts' disk", c.rootfs}, {"containerd", c.containerd}}
	for _, v := range wants.Kubernetes {
		parts = append(parts,
			part{"Kubernetes " + v.number(), func(ctx context.Context) error { return c.kubernetes(ctx, v, notEtcd) }},
			part{"etcd for " + v.number(), func(ctx context.Context) error { return c.etcd(ctx, etcdImage+installersEtcd(v)) }})
	}
	parts = append(parts, part{"flannel", c.flannel}, part{"crictl", c.crictl}, part{"runc", c.runc},
		part{"CNI plugins", c.cniPlugins}, part{"busybox", c.busybox})
	if wants.VMs {
		parts = append(parts, part{"the VMs' disk", c.vm})
	}
	if wants.Minimal {
		return parts
	}
	for _, v := range wants.Kubernetes {
		parts = append(parts, part{"kubeadm's etcd for " + v.number(), func(ctx context.Context) error { return c.kubernetes(ctx, v, isEtcd) }})
	}
	return append(parts, part{"the policy enforcer", c.networkPolicies}, part{"registries", c.registry}, part{"test images", c.apps})
}

func together(ctx context.Context, jobs []func(context.Context) error) error {
	group, ctx := errgroup.WithContext(ctx)
	for _, job := range jobs {
		group.Go(func() error { return job(ctx) })
	}
	return group.Wait()
}
