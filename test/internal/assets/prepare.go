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

// Prepare makes whatever is missing for a lab with these versions, and installs the packages that the lab needs.
func (c *Cache) Prepare(ctx context.Context, versions []Version, vms bool) error {
	if runtime.GOARCH != "amd64" {
		return fmt.Errorf("the lab runs only on amd64, and this machine is %s", runtime.GOARCH)
	}
	if err := c.install(ctx, labNeeds(vms)); err != nil {
		return err
	}
	jobs := []func(context.Context) error{c.rootfs, c.containerd, c.runc, c.cniPlugins, c.crictl, c.flannel, c.networkPolicies, c.busybox, c.registry, c.apps}
	if vms {
		jobs = append(jobs, c.vm)
	}
	for _, version := range versions {
		jobs = append(jobs, func(ctx context.Context) error { return c.kubernetes(ctx, version) })
	}
	return together(ctx, jobs)
}

func together(ctx context.Context, jobs []func(context.Context) error) error {
	group, ctx := errgroup.WithContext(ctx)
	for _, job := range jobs {
		group.Go(func() error { return job(ctx) })
	}
	return group.Wait()
}
