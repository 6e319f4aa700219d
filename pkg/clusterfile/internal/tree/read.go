package tree

import (
	"strings"

	"go.yaml.in/yaml/v3"
)

// The limits on a file.
const (
	MaxBytes   = 4 << 20
	MaxDepth   = 32
	MaxEntries = 250_000

	tooDeep = "the file is nested more than %d levels deep"
)

// Read returns the documents of a text that are not empty. It is not ok if nothing could be read.
func Read(text string, r *Report) (docs []*Node, ok bool) {
	return read(text, builder{report: r})
}

// ReadExact is Read for what a program wrote: it keeps the empty entries of lists.
func ReadExact(text string, r *Report) (docs []*Node, ok bool) {
	return read(text, builder{report: r, exact: true})
}

func read(text string, b builder) (docs []*Node, ok bool) {
	r := b.report
	before := len(r.Faults)
	sources := parse(text, r)
	if len(r.Faults) > before {
		return nil, false
	}
	for _, source := range sources {
		doc := &Node{Line: source.Line}
		b.fill(doc, source, 0)
		if !doc.Absent() && (doc.Scalar() || len(doc.Kids) > 0) {
			docs = append(docs, doc)
		}
	}
	if b.stopped {
		return nil, false
	}
	return docs, true
}

type builder struct {
	report         *Report
	nodes, bytes   int
	stopped, exact bool
}

func (b *builder) stop(line int, format string, args ...any) {
	if !b.stopped {
		b.report.Fault(&Node{Line: line}, format, args...)
	}
	b.stopped = true
}

func (b *builder) fill(n *Node, source *yaml.Node, depth int) {
	n.Source = source
	if source.Kind == yaml.AliasNode {
		n.Shared, source = true, source.Alias
	}
	b.nodes++
	b.bytes += len(n.Key) + len(source.Value)
	if depth > MaxDepth {
		b.stop(n.Line, tooDeep, MaxDepth)
	}
	if b.nodes > MaxEntries || b.bytes > 2*MaxBytes {
		b.stop(n.Line, "the file's aliases expand to more than 250,000 entries or 8 MiB; use fewer aliases")
	}
	if b.stopped {
		return
	}
	switch source.Kind {
	case yaml.SequenceNode:
		n.Kind = List
		for i, item := range source.Content {
			kid := &Node{Parent: n, Index: i, Line: item.Line, Shared: n.Shared}
			b.fill(kid, item, depth+1)
			if b.stopped {
				return
			}
			if b.exact || !kid.Absent() {
				n.Kids = append(n.Kids, kid)
			}
		}
	case yaml.MappingNode:
		b.fillMap(n, source, depth)
	default:
		b.fillScalar(n, source)
	}
}

func (b *builder) fillScalar(n *Node, source *yaml.Node) {
	n.Kind, n.Text = String, source.Value
	switch source.ShortTag() {
	case "!!str", "!!timestamp", "!!merge":
	case "!!int", "!!float", "!!bool":
		n.Kind = Bare
	case "!!null":
		n.Kind = Null
		if source.Anchor != "" {
			b.report.Fault(n, "YAML reads a value that starts with & as an anchor; put quotes round it")
		}
	default:
		b.report.Fault(n, "YAML reads a value that starts with ! as a tag; put quotes round it")
	}
	if strings.ContainsFunc(n.Text, stray) {
		b.report.Fault(n, "the value is not UTF-8; save the file as UTF-8")
	}
}

func (b *builder) fillMap(n *Node, source *yaml.Node, depth int) {
	n.Kind = Map
	lines := make(map[string]int, len(source.Content)/2)
	var merged []*Node
	for i := 0; i+1 < len(source.Content) && !b.stopped; i += 2 {
		key := source.Content[i]
		if key.Kind != yaml.ScalarNode {
			b.stop(key.Line, "a key must be plain text; %s", templateAdvice)
			return
		}
		kid := &Node{Parent: n, Key: key.Value, KeySource: key, Line: key.Line, Shared: n.Shared}
		b.fill(kid, source.Content[i+1], depth+1)
		switch first, twice := lines[kid.Key]; {
		case key.ShortTag() == "!!merge" && kid.Kind == List:
			merged = append(merged, kid.Kids...)
		case key.ShortTag() == "!!merge":
			merged = append(merged, kid)
		case twice && n.Parent == nil && kid.Key == "apiVersion":
			b.stop(kid.Line, "a second document seems to start here; put a line with --- before it")
			return
		case twice:
			b.report.Fault(kid, "this key is also on line %d; keep one of them", first)
		default:
			lines[kid.Key] = kid.Line
			n.Kids = append(n.Kids, kid)
		}
	}
	for _, from := range merged {
		if from.Kind != Map {
			b.report.Fault(from, "<< takes a map or a list of maps")
			continue
		}
		for _, kid := range from.Kids {
			if _, set := lines[kid.Key]; !set {
				lines[kid.Key], kid.Parent, kid.Shared = kid.Line, n, true
				n.Kids = append(n.Kids, kid)
			}
		}
	}
}
