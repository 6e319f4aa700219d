package render

import (
	"bytes"
	"net/netip"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/installer/installer/pkg/clusterfile"
)

// A template that comes to use more of the node fails here, until that is in workerKind or the file among ownFiles.
func TestAWorkerGetsNothingOfAnotherThatWasRenderedBefore(t *testing.T) {
	settings, err := clusterfile.Parse(strings.NewReader(`apiVersion: installer/v1
kind: Cluster
metadata: {name: prod}
spec:
  kubernetes: v1.37.2
  masters: [192.0.2.11]
  proxy: {http: "http://192.0.2.1:3128"}
  pools: [{name: p, kubelet: {maxPods: 30}, containerd: {config: "debug = {level = 'warn'}"}}]
`), "f", "/")
	if err != nil {
		t.Fatal(err)
	}
	c, err := New(settings)
	if err != nil {
		t.Fatal(err)
	}
	first := Node{Name: "w1", IPs: clusterfile.Addresses{netip.MustParseAddr("192.0.2.21")}, Interface: "eth0", MTU: 1500, Size: Size{4, 8000}}
	changes := map[string][]func(*Node){
		"Name": {func(n *Node) { n.Name = "w2" }},
		"IPs": {
			func(n *Node) { n.IPs = clusterfile.Addresses{netip.MustParseAddr("192.0.2.22")} },
			func(n *Node) { n.IPs = clusterfile.Addresses{n.IP(), netip.MustParseAddr("2001:db8::21")} },
		},
		"Master":       {func(n *Node) { n.Master = true }},
		"Interface":    {func(n *Node) { n.Interface = "eth1" }},
		"Networks":     {func(n *Node) { n.Networks = []netip.Prefix{netip.MustParsePrefix("192.0.2.0/24")} }},
		"MTU":          {func(n *Node) { n.MTU = 9000 }},
		"Resolver":     {func(n *Node) { n.Resolver = "/resolved" }},
		"MaskSwap":     {func(n *Node) { n.MaskSwap = true }},
		"MasksKubeadm": {func(n *Node) { n.MasksKubeadm = true }},
		"Size":         {func(n *Node) { n.Size.MemoryMiB++ }, func(n *Node) { n.Size = Size{64, 256000} }},
		"Traits":       {func(n *Node) { n.Traits.NFTablesOnly = true }, func(n *Node) { n.Traits.Confines = true }},
		"Taints":       {func(n *Node) { n.Taints = []clusterfile.Taint{{Key: "a", Effect: "NoSchedule"}} }},
		"Pool":         {func(n *Node) { n.Pool = "p" }},
	}
	sameFile := func(a, b File) bool { return a.Path == b.Path && a.Mode == b.Mode && bytes.Equal(a.Data, b.Data) }
	same := func(a, b Group) bool {
		return a.Name == b.Name && a.Sum() == b.Sum() && slices.EqualFunc(a.Files, b.Files, sameFile)
	}
	for _, field := range reflect.VisibleFields(reflect.TypeFor[Node]()) {
		if changes[field.Name] == nil {
			t.Errorf("no worker differs in its %s", field.Name)
		}
		for _, change := range changes[field.Name] {
			other := first
			change(&other)
			for _, n := range []Node{first, other} {
				got, err := c.Host(n)
				want, _ := c.everyFile(n) // It fails only if Host does.
				if err != nil || !slices.EqualFunc(got, want, same) {
					t.Errorf("with another %s, the files differ from those rendered alone (%v)", field.Name, err)
				}
			}
		}
	}
}
