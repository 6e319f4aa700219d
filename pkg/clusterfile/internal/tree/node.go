// Package tree reads YAML, as people type it, into trees that know their lines.
package tree

import (
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Kind is what a Node holds.
type Kind uint8

// The kinds of Node. A Bare scalar is a number or a boolean; its Text is as it was typed.
const (
	Null Kind = iota
	String
	Bare
	List
	Map
)

// Node is a YAML value with its aliases expanded. Methods that only read accept nil.
type Node struct {
	Kind Kind
	Key  string // under a Map
	Text string
	Kids []*Node

	Line   int
	Parent *Node
	Index  int // under a List, counting the empty entries that were dropped

	// Source and KeySource place the node in the text. Shared says that it came through an alias.
	Source, KeySource *yaml.Node
	Shared            bool
}

// Str makes a string.
func Str(text string) *Node { return &Node{Kind: String, Text: text} }

// Is reports whether n exists and is of the kind.
func (n *Node) Is(kind Kind) bool { return n != nil && n.Kind == kind }

// Scalar reports whether n is a single value.
func (n *Node) Scalar() bool { return n.Is(String) || n.Is(Bare) }

// Absent reports whether n is missing, null or an empty string.
func (n *Node) Absent() bool { return n == nil || n.Kind == Null || n.Kind == String && n.Text == "" }

// Value is a scalar's text without the space around it.
func (n *Node) Value() string {
	if !n.Scalar() {
		return ""
	}
	return strings.TrimSpace(n.Text)
}

// Zero reports whether n holds nothing but the zero values that Go programs write out.
func (n *Node) Zero() bool {
	switch {
	case n.Absent():
		return true
	case n.Scalar():
		return n.Text == "0s" || n.Kind == Bare && (n.Text == "0" || n.Text == "false")
	}
	return !slices.ContainsFunc(n.Kids, func(k *Node) bool { return !k.Zero() })
}

// Get follows keys through maps, and returns nil if one is missing.
func (n *Node) Get(keys ...string) *Node {
	for _, key := range keys {
		if !n.Is(Map) {
			return nil
		}
		i := slices.IndexFunc(n.Kids, func(k *Node) bool { return k.Key == key })
		if i < 0 {
			return nil
		}
		n = n.Kids[i]
	}
	return n
}

// Put appends value to a map under a new key, unless value is nil, and returns the map.
func (n *Node) Put(key string, value *Node) *Node {
	if value != nil {
		value.Key = key
		n.Kids = append(n.Kids, value)
	}
	return n
}

// Take removes the node at the end of keys and returns it.
func (n *Node) Take(keys ...string) *Node {
	found := n.Get(keys...)
	if found != nil {
		parent := n.Get(keys[:len(keys)-1]...)
		parent.Kids = slices.DeleteFunc(parent.Kids, func(k *Node) bool { return k == found })
	}
	return found
}

// With returns another value that stands where n does.
func (n *Node) With(kind Kind, text string) *Node {
	c := *n
	c.Kind, c.Text, c.Kids = kind, text, nil
	return &c
}

// Items returns a list's entries, or the parts of a comma list that stands where a list belongs.
func (n *Node) Items() []*Node {
	if n.Is(List) {
		return n.Kids
	}
	var items []*Node
	for part := range strings.SplitSeq(n.Value(), ",") {
		part = strings.TrimSpace(part)
		if part != "" {
			items = append(items, n.With(String, part))
			if len(items) == MaxEntries {
				break
			}
		}
	}
	return items
}

// Bool reads true and false in the spellings of YAML 1.1 and 1.2.
func (n *Node) Bool() (value, ok bool) {
	switch strings.ToLower(n.Value()) {
	case "true", "yes", "on":
		return true, true
	case "false", "no", "off":
		return false, true
	}
	return false, false
}

// Path names the node, as in spec.nodes[1].address.
func (n *Node) Path() string {
	if n == nil || n.Parent == nil {
		return ""
	}
	above := n.Parent.Path()
	switch {
	case n.Parent.Kind == List:
		return above + "[" + strconv.Itoa(n.Index) + "]"
	case above == "":
		return Clip(n.Key)
	}
	return above + "." + Clip(n.Key)
}
