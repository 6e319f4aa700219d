package atrest

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"sigs.k8s.io/yaml"
)

// ErrConflict marks copies that no single file can stand in for: the API server takes a KMS provider's name only once.
var ErrConflict = errors.New("the copies use one KMS provider for resources that cannot share a rule")

// Merge gives a file that writes exactly as base does, and reads whatever base or the others can have written:
// with any of their keys, or unencrypted. That is base itself, byte for byte, if it lacks nothing.
// Otherwise comments and layout are lost.
//
// Two keys may then have one name, and the API server tries both. With aescbc, which cannot tell a wrong key,
// about one in 256 of the second key's values stays unreadable. Config.Opens knows which.
func Merge(base []byte, others ...[]byte) ([]byte, error) {
	var copies []document
	for i, data := range slices.Concat([][]byte{base}, others) {
		config, err := Parse(data)
		if err != nil {
			return nil, fmt.Errorf("copy %d of the encryption configuration: %w", i+1, err)
		}
		copies = append(copies, config.file)
	}
	merged, resources := copies[0], resourcesIn(copies)
	if merged.standsFor(copies, resources) {
		return base, nil
	}
	merged.Rules = slices.Clone(merged.Rules)
	for _, r := range resources {
		for _, other := range copies {
			for _, k := range other.keysFor(r) {
				if !merged.reads(r, k) {
					merged.addReader(r, k)
				}
			}
		}
	}
	if merged.check() != nil || !merged.standsFor(copies, resources) {
		return nil, ErrConflict
	}
	return yaml.Marshal(merged)
}

// resourcesIn lists every resource that a copy may treat in a way of its own. Wildcards come last, as their rules must.
func resourcesIn(copies []document) []resource {
	all := []resource{everything}
	for _, file := range copies {
		for _, rule := range file.Rules {
			for _, text := range rule.Resources {
				all = append(all, parseResource(text))
			}
		}
	}
	slices.SortFunc(all, func(a, b resource) int {
		return cmp.Or(cmp.Compare(a.breadth(), b.breadth()), cmp.Compare(a.group, b.group), cmp.Compare(a.name, b.name))
	})
	return slices.Compact(all)
}

func (r resource) breadth() int {
	switch {
	case r == everything:
		return 2
	case r.name == "*":
		return 1
	}
	return 0
}

func (d document) reads(r resource, k key) bool { return slices.ContainsFunc(d.keysFor(r), k.same) }

// standsFor says whether d writes as the first copy does, and reads all that any copy does.
func (d document) standsFor(copies []document, resources []resource) bool {
	for _, r := range resources {
		if !d.keysFor(r)[0].same(copies[0].keysFor(r)[0]) {
			return false
		}
		for _, other := range copies {
			if slices.ContainsFunc(other.keysFor(r), func(k key) bool { return !d.reads(r, k) }) {
				return false
			}
		}
	}
	return true
}

// addReader puts k behind the keys that r has. Other resources of the same rule get it too, which changes no write.
func (d *document) addReader(r resource, k key) {
	holder := slices.IndexFunc(d.Rules, func(held rule) bool { return slices.ContainsFunc(held.keys(), k.same) })
	if k.plugin != nil && holder >= 0 {
		d.shareRule(r, holder)
		return
	}
	if indexes := d.rulesFor(r); len(indexes) > 0 {
		last := &d.Rules[indexes[len(indexes)-1]]
		last.Providers = append(slices.Clip(last.Providers), k.provider())
		return
	}
	d.Rules = append(d.Rules, rule{[]string{r.String()}, []provider{{Identity: &struct{}{}}, k.provider()}})
}

// shareRule adds r to the rule that holds a KMS provider, which may not appear a second time.
func (d *document) shareRule(r resource, holder int) {
	before := d.keysFor(r)
	d.Rules[holder].Resources = append(slices.Clip(d.Rules[holder].Resources), r.String())
	lost := slices.ContainsFunc(before, func(k key) bool { return !d.reads(r, k) })
	if !lost && d.keysFor(r)[0].same(before[0]) {
		return
	}
	// An earlier rule for the same resource decides how it is written.
	first := rule{Resources: []string{r.String()}}
	for _, k := range before {
		if k.plugin == nil {
			first.Providers = append(first.Providers, k.provider())
		}
	}
	d.Rules = slices.Insert(d.Rules, 0, first)
}
