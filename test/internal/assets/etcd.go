package assets

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

const etcdServer = "go.etcd.io/etcd/server/v3"

func (c *Cache) etcd(ctx context.Context, reference string) error {
	_, tag, _ := strings.Cut(reference, ":")
	number, _, _ := strings.Cut(tag, "-")
	return c.shelveImage(ctx, reference, func(b base, scratch string) (blueprint, error) {
		tree := scratch + "/tree"
		return blueprint{trees: []string{b.libc(), tree}}, c.buildEtcd(ctx, module{dir: scratch}, "v"+number, tree+"/usr/local/bin/")
	})
}

func (c *Cache) buildEtcd(ctx context.Context, m module, wanted, bin string) error {
	version, err := servedEtcd(ctx, m, wanted)
	if err != nil {
		return err
	}
	if version != wanted {
		fmt.Fprintf(c.Log, "lab: the module proxy lacks etcd %s, so its image holds %s\n", wanted, version)
	}
	if err := m.build(ctx, bin+"etcd", etcdServer); err != nil {
		return err
	}
	tools := prefixed("go.etcd.io/etcd/", "etcdctl/v3", "etcdutl/v3")
	if err := resolve(ctx, m, version, append(tools, etcdServer)...); err != nil {
		fmt.Fprintf(c.Log, "lab: the image of etcd %s has no etcdctl or etcdutl: %v\n", wanted, err)
		return ctx.Err()
	}
	return m.build(ctx, bin, tools...)
}

// servedEtcd makes m require the wanted release or, failing that, the nearest patch that can be downloaded.
func servedEtcd(ctx context.Context, m module, wanted string) (string, error) {
	refusal := resolve(ctx, m, wanted, etcdServer)
	if refusal == nil {
		return wanted, nil
	}
	if err := m.require(); err != nil {
		return "", err
	}
	listed, err := m.run(ctx, "list", "-m", "-versions", etcdServer)
	if err != nil {
		return "", errors.Join(refusal, err)
	}
	others := nearestPatches(wanted, strings.Fields(listed))
	for _, version := range others[:min(3, len(others))] {
		if resolve(ctx, m, version, etcdServer) == nil {
			return version, nil
		}
	}
	return "", refusal
}

// resolve makes m require modules that are programs too, and downloads all that they import.
func resolve(ctx context.Context, m module, version string, paths ...string) error {
	var requirements []string
	for _, path := range paths {
		requirements = append(requirements, path+"@"+version)
	}
	if err := m.require(requirements...); err != nil {
		return err
	}
	_, err := m.run(ctx, append([]string{"list", "-deps"}, paths...)...)
	return err
}

// nearestPatches returns the other releases of wanted's minor, nearest first, and the newer first of two as near.
func nearestPatches(wanted string, versions []string) []string {
	minor := wanted[:strings.LastIndexByte(wanted, '.')+1]
	patch := func(version string) int {
		rest, ok := strings.CutPrefix(version, minor)
		if n, err := strconv.Atoi(rest); ok && err == nil {
			return n
		}
		return -1
	}
	distance := func(version string) int { return max(patch(version)-patch(wanted), patch(wanted)-patch(version)) }
	others := slices.DeleteFunc(slices.Clone(versions), func(v string) bool { return patch(v) < 0 || v == wanted })
	slices.SortFunc(others, func(a, b string) int { return cmp.Or(distance(a)-distance(b), patch(b)-patch(a)) })
	return others
}
