// Package overlay checks the kubeadm documents of a Clusterfile and merges them over the installer's.
package overlay

import (
	"reflect"
	"slices"
	"strings"

	kubeproxy "k8s.io/kube-proxy/config/v1alpha1"
	kubelet "k8s.io/kubelet/config/v1beta1"

	"github.com/installer/installer/pkg/clusterfile/internal/tree"
)

// The kinds of overlay.
const (
	Cluster = "ClusterConfiguration"
	Init    = "InitConfiguration"
	Join    = "JoinConfiguration"
	Kubelet = "KubeletConfiguration"
	Proxy   = "KubeProxyConfiguration"
)

// Kinds lists the kinds of overlay in the order in which they are written.
func Kinds() []string { return []string{Cluster, Init, Join, Kubelet, Proxy} }

// describe returns a kind's fields and its API versions, the one that is written first.
func describe(kind string) (reflect.Type, []string) {
	kubeadm := []string{"kubeadm.k8s.io/v1beta4", "kubeadm.k8s.io/v1beta3", "kubeadm.k8s.io/v1beta2", "kubeadm.k8s.io/v1beta1"}
	switch kind {
	case Cluster:
		return reflect.TypeFor[clusterConfiguration](), kubeadm
	case Init:
		return reflect.TypeFor[initConfiguration](), kubeadm
	case Join:
		return reflect.TypeFor[joinConfiguration](), kubeadm
	case Kubelet:
		return reflect.TypeFor[kubeletConfiguration](), []string{kubelet.SchemeGroupVersion.String()}
	}
	return reflect.TypeFor[kubeproxy.KubeProxyConfiguration](), []string{kubeproxy.SchemeGroupVersion.String()}
}

// Lift is a value that belongs in the Cluster document, at Field.
type Lift struct {
	Field string
	Value *tree.Node
}

// Set is a file's overlays after checking.
type Set struct {
	Lifts    []Lift
	docs     map[string]*tree.Node
	claims   []claim
	imported bool
}

type checker struct {
	*tree.Report
	Set
}

// Check checks documents of the kinds in Kinds. imported says that the file is sealer's or sealos's.
func Check(docs []*tree.Node, imported bool, r *tree.Report) Set {
	c := checker{Report: r, Set: Set{imported: imported, docs: map[string]*tree.Node{}}}
	for _, doc := range docs {
		kind := doc.Get("kind").Value()
		if first := c.docs[kind]; first != nil {
			c.Fault(doc.Get("kind"), "there is already a %s on line %d; make them one document", kind, first.Line)
			continue
		}
		shape, versions := describe(kind)
		// sealer and sealos never look at apiVersion, so their files have anything there.
		if version := doc.Take("apiVersion"); !imported && !slices.Contains(versions, version.Value()) {
			if version == nil {
				version = &tree.Node{Parent: doc, Key: "apiVersion", Line: doc.Line}
			}
			c.Fault(version, "must be %s for a %s", versions[0], kind)
		}
		doc.Take("kind")
		if imported {
			doc.Take("metadata")
		}
		c.docs[kind] = c.conform(doc, shape)
		for _, rule := range rules(kind) {
			c.apply(rule, c.docs[kind])
		}
	}
	c.moveTimeout()
	replaceKubeadmsVolumes(c.docs[Cluster])
	return c.Set
}

// moveTimeout puts v1beta3's timeoutForControlPlane where v1beta4 has it.
func (c *checker) moveTimeout() {
	const key = "controlPlaneComponentHealthCheck"
	timeout := c.docs[Cluster].Take("apiServer", "timeoutForControlPlane")
	if timeout == nil {
		return
	}
	for _, kind := range []string{Init, Join} {
		if c.docs[kind] == nil {
			c.docs[kind] = &tree.Node{Kind: tree.Map}
		}
		doc := c.docs[kind]
		if doc.Get("timeouts") == nil {
			doc.Put("timeouts", &tree.Node{Kind: tree.Map})
		}
		if other := doc.Get("timeouts", key); other == nil {
			doc.Get("timeouts").Put(key, clone(timeout))
		} else if other.Text != timeout.Text {
			c.Fault(timeout, "disagrees with %s on line %d; keep one of them", other.Path(), other.Line)
		}
	}
}

// Flag returns the last value given to a flag of a control plane component, or nil.
func (s Set) Flag(component, name string) (value *tree.Node) {
	for _, arg := range s.docs[Cluster].Get(component, "extraArgs").Items() {
		if arg.Get("name").Value() == name {
			value = arg.Get("value")
		}
	}
	return value
}

// Documents returns the YAML of each overlay that still says something, by kind.
func (s Set) Documents() map[string]string {
	var texts map[string]string
	for kind, doc := range s.docs {
		tidy(doc)
		if len(doc.Kids) == 0 {
			continue
		}
		if texts == nil {
			texts = map[string]string{}
		}
		_, versions := describe(kind)
		texts[kind] = "apiVersion: " + versions[0] + "\nkind: " + kind + "\n" + doc.Block("")
	}
	return texts
}

// tidy sorts keys and drops what a merge would not notice, so that equal overlays have equal text.
func tidy(n *tree.Node) {
	for _, kid := range n.Kids {
		tidy(kid)
	}
	if n.Kind == tree.Map {
		n.Kids = slices.DeleteFunc(n.Kids, func(k *tree.Node) bool {
			return len(k.Kids) == 0 && (k.Kind == tree.Map || k.Kind == tree.List && (byName(k.Key) || isSet(k.Key)))
		})
		slices.SortFunc(n.Kids, func(a, b *tree.Node) int { return strings.Compare(a.Key, b.Key) })
	}
}
