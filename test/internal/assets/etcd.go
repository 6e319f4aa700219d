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

// buildEtcd builds the server and its tools apart, since the module proxy serves fewer patches of the tools.
func (c *Cache) buildEtcd(ctx context.Context, m module, wanted, bin string) error {
	for _, part := range []struct {
		name, out string
		paths     []string
	}{
		{"etcd", bin + "etcd", []string{etcdServer}},
		{"etcdctl and etcdutl", bin, prefixed("go.etcd.io/etcd/", "etcdctl/v3", "etcdutl/v3")},
	} {
		version, err := servedEtcd(ctx, m, wanted, part.paths...)
		if err != nil {
			return err
		}
		if version != wanted {
			fmt.Fprintf(c.Log, "lab: the module proxy lacks %s %s, so the image holds %s\n", part.name, wanted, version)
		}
		if err := m.build(ctx, part.out, part.paths...); err != nil {
			return err
		}
	}
	return nil
}

// servedEtcd makes m require the wanted release of some modules or, failing that, the nearest patch that can be downloaded.
func servedEtcd(ctx context.Context, m module, wanted string, paths ...string) (string, error) {
	refusal := resolve(ctx, m, wanted, paths...)
	if refusal == nil {
		return wanted, nil
	}
	if err := m.require(); err != nil {
		return "", err
	}
	listed, err := m.run(ctx, "list", "-m", "-versions", paths[0])
	if err != nil {
		return "", errors.Join(refusal, err)
	}
	// A patch may be listed while one of the modules that it needs is not served.
	others := nearestPatches(wanted, strings.Fields(listed))
	for _, version := range others[:min(6, len(others))] {
		if resolve(ctx, m, version, paths...) == nil {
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
