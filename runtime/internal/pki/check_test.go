package pki

import (
	"maps"
	"net/netip"
	"path"
	"slices"
	"strings"
	"testing"
)

func TestAMastersFileIsUnusableUnlessItsOwnCAIssuedIt(t *testing.T) {
	issue := func(a *Authority) Files {
		ip := []netip.Addr{netip.MustParseAddr("192.0.2.11")}
		files, err := a.Master(Master{Name: "m1", Addresses: ip, ServiceIPs: ip, Endpoint: "api:6443"})
		if err != nil {
			t.Fatal(err)
		}
		return files
	}
	ours, err := New(Policy{})
	theirs, other := New(Policy{})
	if err != nil || other != nil {
		t.Fatal(err, other)
	}
	good, foreign := issue(ours), issue(theirs)
	names := slices.Sorted(maps.Keys(good))
	if got := ours.Unusable(names, issue(ours)); got != nil {
		t.Errorf("renewed files are unusable: %v", got)
	}
	if got := ours.Unusable(names, foreign); !slices.Equal(got, names) {
		t.Errorf("of another cluster's files, only these are unusable: %v", got)
	}
	for _, name := range names {
		for _, data := range [][]byte{nil, good[name][:len(good[name])/2], foreign[name]} {
			files := maps.Clone(good)
			files[name] = data
			got := ours.Unusable(names, files)
			unrelated := func(bad string) bool {
				return strings.TrimSuffix(bad, path.Ext(bad)) != strings.TrimSuffix(name, path.Ext(name))
			}
			if !slices.Contains(got, name) || slices.ContainsFunc(got, unrelated) {
				t.Errorf("with a bad %s, these are unusable: %v", name, got)
			}
		}
	}
}
