package controlplane

import (
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/installer/installer/pkg/clusterfile/internal/overlay"
	"github.com/installer/installer/pkg/clusterfile/internal/tree"
)

// checker has the rules that the kinds share. A rule about a value passes if the value is not given.
type checker struct {
	*tree.Report
	cluster Cluster
}

// conforms gives n its typed values, and says whether it has the shape.
func (c checker) conforms(n *tree.Node, shape reflect.Type) bool {
	before := len(c.Faults)
	typed := overlay.Conform(n, shape, c.Report)
	if typed != nil {
		*n = *typed
	}
	return len(c.Faults) == before
}

// typed says whether a document, or one inside another, has this kind and one of these versions.
func (c checker) typed(doc *tree.Node, kind string, versions ...string) bool {
	for _, field := range []struct {
		key    string
		values []string
	}{{"kind", []string{kind}}, {"apiVersion", versions}} {
		if !slices.Contains(field.values, doc.Get(field.key).Value()) {
			c.Fault(place(doc, field.key), "must be %s here", field.values[0])
			return false
		}
	}
	return true
}

// place gives the field, or where it would be.
func place(n *tree.Node, keys ...string) *tree.Node {
	for _, key := range keys {
		kid := n.Get(key)
		if kid == nil {
			kid = &tree.Node{Parent: n, Key: key, Line: n.Line}
		}
		n = kid
	}
	return n
}

// require gives the field, or nil after a fault if it is missing or empty.
func (c checker) require(n *tree.Node, keys ...string) *tree.Node {
	field := place(n, keys...)
	if field.Absent() || !field.Scalar() && len(field.Kids) == 0 {
		c.Fault(field, "is missing or empty, and is required")
		return nil
	}
	return field
}

// oneOf says whether the value is given and known.
func (c checker) oneOf(n *tree.Node, known ...string) bool {
	if n.Absent() {
		return false
	}
	if !slices.Contains(known, n.Text) {
		c.Fault(n, "%s", tree.OneOf(n.Text, known))
		return false
	}
	return true
}

// misspelt gives the known name that the value is a slip of, if it is not itself known.
func misspelt(n *tree.Node, known []string) string {
	if n.Absent() || slices.Contains(known, n.Text) {
		return ""
	}
	return tree.Nearest(n.Text, known)
}

// distinct refuses each value that an earlier one has.
func (c checker) distinct(values []*tree.Node) {
	lines := map[string]int{}
	for _, n := range values {
		if n.Absent() {
			continue
		}
		if first, twice := lines[n.Text]; twice {
			c.Fault(n, "%q is also on line %d; keep one of them", tree.Clip(n.Text), first)
		}
		lines[n.Text] = n.Line
	}
}

// named refuses a value in which one of Kubernetes' checks of names finds problems.
func (c checker) named(n *tree.Node, check func(string) []string, what string) {
	if n != nil && len(check(n.Text)) > 0 {
		c.Fault(n, "%q is not %s", tree.Clip(n.Text), what)
	}
}

func (c checker) between(n *tree.Node, least, most int) {
	if n != nil && (number(n) < least || number(n) > most) {
		c.Fault(n, "must be from %d to %d", least, most)
	}
}

func (c checker) positive(n *tree.Node) {
	if n != nil && number(n) <= 0 {
		c.Fault(n, "must be more than 0")
	}
}

func (c checker) atMost(list *tree.Node, entries int) {
	if len(list.Items()) > entries {
		c.Fault(list, "has more than %d entries", entries)
	}
}

func (c checker) absolute(n *tree.Node) {
	if !n.Absent() && !strings.HasPrefix(n.Text, "/") {
		c.Fault(n, "must be an absolute path on the masters")
	}
}

// forbid refuses a field that is given.
func (c checker) forbid(n *tree.Node, why string) {
	if !n.Absent() {
		c.Fault(n, "%s", why)
	}
}

func number(n *tree.Node) int {
	value, _ := strconv.Atoi(n.Value()) // Its shape was checked, and none is 0.
	return value
}

// each gives one field of every entry, and nil for those that lack it.
func each(entries []*tree.Node, keys ...string) (fields []*tree.Node) {
	for _, entry := range entries {
		fields = append(fields, entry.Get(keys...))
	}
	return fields
}

func texts(values []*tree.Node) (all []string) {
	for _, n := range values {
		all = append(all, n.Value())
	}
	return all
}
