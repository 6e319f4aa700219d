package assets

import (
	"context"
	"fmt"
	"regexp"
)

// Extras are versions beside the installer's defaults. Only a scenario that needs one pays for its build.
type Extras struct{ Containerd, Runc, Etcd []string }

var extraPattern = regexp.MustCompile(`^\d+\.\d+\.\d+(-\d+)?$`)

// PrepareExtras adds them to the mirror.
func (c *Cache) PrepareExtras(ctx context.Context, extras Extras) error {
	var jobs []func(context.Context) error
	for _, kind := range []struct {
		versions []string
		prepare  func(context.Context, string) error
	}{
		{extras.Containerd, c.containerdAt},
		{extras.Runc, c.runcAt},
		{extras.Etcd, func(ctx context.Context, tag string) error { return c.etcd(ctx, etcdImage+tag) }},
	} {
		for _, version := range kind.versions {
			if !extraPattern.MatchString(version) {
				return fmt.Errorf("%q is not a version: write it like 2.3.8, or like 3.6.14-0 for etcd", version)
			}
			jobs = append(jobs, func(ctx context.Context) error { return kind.prepare(ctx, version) })
		}
	}
	return together(ctx, jobs)
}
