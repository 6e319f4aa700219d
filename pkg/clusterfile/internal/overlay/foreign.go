package overlay

import (
	"reflect"

	"github.com/installer/installer/pkg/clusterfile/internal/tree"
)

// Opaque is the type of a field whose content Conform leaves as it is.
type Opaque = opaque

// Conform checks a document that is no overlay, or a part of one, against a type with json tags.
// It returns the node with typed values, or nil if nothing is left.
func Conform(n *tree.Node, t reflect.Type, r *tree.Report) *tree.Node {
	return (&checker{Report: r}).conform(n, t)
}

// Flags returns the entries of a control plane component's extraArgs.
func (s Set) Flags(component string) []*tree.Node {
	return s.docs[Cluster].Get(component, "extraArgs").Items()
}
